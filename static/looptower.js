// What the pages need beyond htmx. Every page and form also works without it.
import "./js/keys.js";
import "./js/forms.js";
import "./js/editor.js";
import "./js/typed.js";
import "./js/answer_draft.js";
import "./js/live.js";

document.documentElement.classList.add("scripted");
