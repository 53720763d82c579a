// Elements and downloads. Users' text enters the page only as text nodes, which are never read as markup.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (text, onclick, className = "") =>
  element("button", { type: "button", onclick, className }, text);

// `title` is what the file shows, and becomes its name.
function download(title, extension, type, content) {
  const name = title
    .replaceAll("<", "below")
    .replaceAll(">", "above")
    .replace(/[^\p{L}\p{N}+]+/gu, " ");
  const href = URL.createObjectURL(new Blob([content], { type }));
  element("a", { href, download: `${name.trim().slice(0, 100)}.${extension}` }).click();
}
