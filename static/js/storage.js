// What a user has typed, kept in this tab. It outlasts a login, unless another user logs in.

const PREFIX = "looptower:";

// A browser may refuse its storage, or find it full. The page then works as it does without a script.
function attempt(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const recall = (name) => attempt((storage) => JSON.parse(storage.getItem(PREFIX + name)));
export const remember = (name, value) => attempt((storage) => storage.setItem(PREFIX + name, JSON.stringify(value)));
export const forget = (name) => attempt((storage) => storage.removeItem(PREFIX + name));

// The login page has no user.
const user = document.querySelector("[data-user]")?.dataset.user;
if (user && recall("user") !== user) {
  attempt((storage) => Object.keys(storage).filter((key) => key.startsWith(PREFIX)).forEach((key) => storage.removeItem(key)));
  remember("user", user);
}

// A browser can show a page again from its memory on Back, with all that was typed, after someone else has logged in.
addEventListener("pageshow", (event) => {
  if (!event.persisted || !user || [null, user].includes(recall("user"))) return;
  document.body.hidden = true;
  location.reload();
});
