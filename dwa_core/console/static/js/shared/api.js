// Calls the API, with whatever proves who is calling.

import { address } from "./dom.js";

export const wayIn = document.body.dataset.wayIn;
const SECRET = "dwa-secret";

export class ApiError extends Error {
  constructor(message, status, problems = []) {
    super(message);
    Object.assign(this, { status, problems });
  }
}

export const hasSecret = () => isSendable(sessionStorage.getItem(SECRET) ?? "");
export const keepSecret = (secret) => sessionStorage.setItem(SECRET, secret);
/** Returns whether a secret has only characters that a browser will send in a header. */
export const isSendable = (secret) => /^[ -~\xa0-\xff]+$/.test(secret);
export const get = (path, parameters = {}, parse = JSON.parse) =>
  call("GET", address(path, parameters), undefined, parse);
export const post = (path, body, parse) => call("POST", path, body, parse);
export const put = (path, body) => call("PUT", path, body);

/** Parses JSON with users' data. It keeps each number as the digits that were sent, which JavaScript would round. */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) => (typeof value === "number" ? (context?.source ?? value) : value));
}

async function call(method, path, body, parse = JSON.parse) {
  const headers = { "content-type": "application/json" };
  const secret = sessionStorage.getItem(SECRET);
  if (secret && wayIn === "token") headers.authorization = `Bearer ${secret}`;
  else if (secret) headers["x-functions-key"] = secret;
  let response, text;
  try {
    const root = wayIn === "signed-in" ? "/signed-in/api" : "/api";
    response = await fetch(root + path, { method, headers, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new ApiError("DWA does not answer. Check that it is running.", 0);
  }
  if (response.ok) return parse(text);
  const refusal = text.startsWith("{") ? JSON.parse(text) : {};
  const unexplained =
    response.status === 401 ? "The key is missing or wrong." : `DWA answered ${response.status}. See its log.`;
  throw new ApiError(refusal.error ?? unexplained, response.status, refusal.problems);
}
