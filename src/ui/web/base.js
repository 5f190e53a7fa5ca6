"use strict";

/** The URL of one of this server's paths, with the token. */
function address(path, parameters = {}) {
  const token = new URLSearchParams(location.search).get("token");
  return `${path}?${new URLSearchParams({ ...parameters, token })}`;
}

/** Fetches a path, posting `body` as JSON if there is one. A refusal is thrown, in the server's words. */
async function request(path, parameters, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path, parameters), body === undefined ? {} : post);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** An element whose children, if they are strings, stay text. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
