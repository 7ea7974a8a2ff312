// Elements are only ever given text, so that nothing from a trace is read as markup.

export const one = (selector, root = document) => root.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function onClick(selector, act) {
  document.addEventListener("click", ({ target }) => {
    const button = target.closest(selector);
    if (button) act(button);
  });
}

export function unfold(node) {
  for (let fold = node.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

// A frame in a notebook may be denied the clipboard, but can still copy what it has selected.
export async function copyCommand(button) {
  const code = one("code", button.parentElement);
  const isDone = await Promise.resolve()
    .then(() => navigator.clipboard.writeText(code.textContent))
    .then(
      () => true,
      () => {
        getSelection().selectAllChildren(code);
        return document.execCommand("copy");
      },
    );
  button.textContent = isDone ? "Copied" : "Selected";
  setTimeout(() => {
    button.textContent = "Copy";
  }, 2000);
}
