// Brings back what was typed in a form after a new login, or after the reload of a refused form.
// An inbox item's form keeps its notes for longer: see answer_draft.js.
import { all } from "./dom.js";
import { forget, recall, remember } from "./storage.js";

// These hidden fields say which version the text was typed over, so they must come back with it.
const GUARDS = "input[type=hidden]:is([name=revision], [name=version])";
const TYPED = ":is(textarea, select, input:not([type=hidden], [type=password], [type=file]))[name]:not([readonly])";

const isTicked = (field) => ["checkbox", "radio"].includes(field.type);
const nameOf = (field) => (isTicked(field) ? `${field.name}=${field.value}` : field.name);
const fieldsOf = (form) => all(`${TYPED}, ${GUARDS}`, form).filter((field) => !field.closest("[data-secret]"));
const forms = () => all("form[method=post]:not([data-draft], [data-login])").filter((form) => form.querySelector(TYPED));

// Forms that share an address, such as one for each person in a list, differ in their hidden fields or their ids.
function keyOf(form) {
  const address = new URL(form.getAttribute("action") ?? "", location.href).pathname;
  const subject = all("input[type=hidden]:is([name=username], [name=trigger])", form).map((field) => field.value);
  return JSON.stringify([address, form.getAttribute("id"), subject, all("textarea", form).map((field) => field.id)]);
}

function isEdited(field) {
  if (isTicked(field)) return field.checked !== field.defaultChecked;
  return field.matches("textarea, input") && field.value !== field.defaultValue;
}

// A refused form comes back from the server with what was typed as its defaults.
const isRefusal = Boolean(document.querySelector(".announcements [role=alert]"));
const formPage = document.querySelector("[data-form-page]")?.dataset.formPage;

// `returnsAfter` is "reload", "login", or null while it is not known whether the login page comes next.
function keepTyped(returnsAfter) {
  const edited = forms().filter((form) => isRefusal || fieldsOf(form).some(isEdited));
  const valuesOf = (form) => fieldsOf(form).map((field) => [nameOf(field), isTicked(field) ? field.checked : field.value]);
  const values = edited.map((form) => [keyOf(form), Object.fromEntries(valuesOf(form))]);
  if (values.length) remember("typed", { returnsAfter, forms: Object.fromEntries(values) });
}

function putBack(form, values) {
  for (const field of fieldsOf(form).filter((each) => nameOf(each) in values)) {
    const property = isTicked(field) ? "checked" : "value";
    if (field[property] === values[nameOf(field)]) continue;
    field[property] = values[nameOf(field)];
    field.dispatchEvent(new Event("input", { bubbles: true }));
    field.closest("details")?.setAttribute("open", "");
  }
}

const kept = recall("typed");
forget("typed");
if (document.querySelector("[data-login]")) {
  if (kept) remember("typed", { ...kept, returnsAfter: "login" });
} else {
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  const returns = kept?.returnsAfter === "login" || (kept?.returnsAfter === "reload" && isReload);
  if (returns) forms().forEach((form) => putBack(form, kept.forms[keyOf(form)] ?? {}));
  // What is kept here is dropped by the next page, unless that is the login page.
  addEventListener("pagehide", () => keepTyped(formPage ? "reload" : null));
}

// A reload of a refused form must not send it again, so it becomes a GET of the form's own page.
if (formPage) history.replaceState(null, "", formPage + location.hash);
