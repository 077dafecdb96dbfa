// Shorthands that the other scripts share.

export const on = (name, handler) => document.addEventListener(name, handler);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
