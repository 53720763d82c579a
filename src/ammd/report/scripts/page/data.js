// What Python gathered for this page. Long arrays come as base64, and are unpacked here.

const ARRAY_TYPES = { uint8: Uint8Array, uint16: Uint16Array };

function unpack(key, value) {
  if (!value?.base64) return value;
  const text = atob(value.base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new ARRAY_TYPES[value.type](bytes.buffer);
}

const data = JSON.parse(document.getElementById("data").textContent, unpack);

const range = (count) => Array.from({ length: count }, (_, index) => index);
const pick = (values, positions) => positions.map((position) => values[position]);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => (value > most ? value : most), -Infinity);
const smallest = (values) => values.reduce((least, value) => (value < least ? value : least), Infinity);
