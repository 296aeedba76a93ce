export const getElement = (id) => document.getElementById(id);

/** String children become text nodes, so that a file name is never parsed as HTML. */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

export function showDialog(dialog) {
  dialog.showModal();
  dialog.focus(); // instead of its first control, the close button
}

export const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);
