// Formats numbers, times and states for people to read. All times are UTC.

import { h } from "./dom.js";

const TONES = {
  good: ["current", "loaded", "accepted", "passed", "succeeded", "addition", "on time"],
  warn: ["held", "paused", "late", "warned", "blocked", "rebuild", "removal", "rejected"],
  bad: ["failed", "error", "discard", "break"],
  busy: ["waiting", "ready", "running", "rename", "widening", "update", "note"],
};
const AGES = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en");

export const number = (value) => whole.format(value);
export const compact = (value) => short.format(value);
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "neutral";
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
export const matches = (query, ...texts) => texts.join("\n").toLowerCase().includes(query.trim().toLowerCase());

/**
 * Returns a text with a capital and a full stop. A first word that is a path or a name, such as `marts/sales.yaml` or
 * `unit_price`, keeps its case.
 */
export function sentence(text) {
  const start = /^\w*(_|[/.]\w)/.test(text) ? text.charAt(0) : text.charAt(0).toUpperCase();
  return start + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export function moment(iso) {
  return iso.slice(0, 16).replace("T", " ").replace(" 00:00", "");
}

export function time(iso) {
  return iso ? h("time", { title: `${iso} UTC` }, moment(iso)) : h("span.muted", "–");
}

export function ago(iso) {
  if (!iso) return h("span.muted", "never");
  const seconds = (new Date(`${iso}Z`) - Date.now()) / 1000;
  const [unit, size] = AGES.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  const text = unit ? relative.format(Math.trunc(seconds / size), unit) : "just now";
  return h("time", { title: `${moment(iso)} UTC` }, text);
}

export function badge(state, label = state) {
  return h("span.badge", { class: toneOf(state) }, h("span.dot"), label);
}

export function cell(value) {
  if (value === null) return h("span.muted", "NULL");
  return h("span.mono", typeof value === "object" ? JSON.stringify(value) : String(value));
}
