
const ids = ["log", "problem", "text", "model", "effort", "fresh", "send", "stop"];
const page = Object.fromEntries(ids.map((id) => [id, document.getElementById(id)]));

/** What this tab shows, kept across a reload. The model's own history is on the server. */
let chat = JSON.parse(sessionStorage.getItem("chat")) ?? { conversation: null, turns: [] };

function remember() {
  try {
    sessionStorage.setItem("chat", JSON.stringify({ ...chat, model: page.model.value, effort: page.effort.value }));
  } catch {
    complain("This conversation is too long for the browser to keep, so a reload will not show its end.");
  }
}

function complain(text) {
  Object.assign(page.problem, { textContent: text ?? "", hidden: !text });
}

/** Follows the conversation down the page, unless the reader has scrolled up. */
function following(change) {
  const atEnd = innerHeight + scrollY >= document.documentElement.scrollHeight - 80;
  change();
  if (atEnd) scrollTo(0, document.documentElement.scrollHeight);
}

function prose(markup) {
  const open = [element("div", "prose")];
  for (const step of markup) {
    if (step === null) open.pop();
    else if (typeof step === "string") open.at(-1).append(step);
    else open.push(open.at(-1).appendChild(Object.assign(document.createElement(step[0]), step[1])));
  }
  return open[0];
}

function usage({ model, tokens, cost, stopped }) {
  const count = (number) => number.toLocaleString("en");
  const read = tokens.input + tokens.cache_read + tokens.cache_write;
  const cached = tokens.cache_read ? ` (${count(tokens.cache_read)} cached)` : "";
  const used = read + tokens.output ? [`${count(read)} tokens in${cached}, ${count(tokens.output)} out`, cost] : [];
  return [...(stopped ? ["Stopped"] : []), model, ...used].join(" · ");
}

/** Adds a turn to the page, and returns the function that shows each line of its reply. */
function addTurn(text) {
  const footer = element("footer", "", "Thinking…");
  page.log.append(element("div", "said card", text), element("div", "reply", footer));
  let draft = null;
  return (line) => {
    if (line.type === "text_delta") {
      if (!draft) footer.before((draft = element("div", "draft")));
      draft.append(line.text);
      footer.textContent = "Writing…";
    } else if (line.type === "text" || line.type === "notice") {
      // After a notice of a retry, the text starts again.
      draft?.remove();
      draft = null;
      footer.before(line.markup ? prose(line.markup) : element("p", "notice", line.text));
    } else if (line.type === "thinking") {
      const thought = element("details", "", element("summary", "", "Thinking"), element("p", "", line.text));
      (draft ?? footer).before(Object.assign(thought, { open: true }));
    } else if (line.type === "ended") {
      if (line.error) footer.before(element("p", "error", line.error));
      footer.textContent = line.tokens ? usage(line) : "";
    }
  };
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield lines.map((line) => JSON.parse(line));
  }
}

const BROKEN = { type: "ended", error: "The reply was cut short, because the page lost its connection to aidd." };

async function receive(text, response) {
  const turn = { text, lines: [] };
  const show = addTurn(text);
  chat.turns.push(turn);
  scrollTo(0, document.documentElement.scrollHeight);
  const take = (line) => {
    if (line.type === "started") {
      chat.conversation = line.conversation;
      page.stop.disabled = false;
    }
    if (line.type === "text") turn.lines = turn.lines.filter((earlier) => earlier.type !== "text_delta");
    turn.lines.push(line);
    show(line);
  };
  try {
    for await (const lines of linesOf(response)) following(() => lines.forEach(take));
  } finally {
    if (turn.lines.at(-1)?.type !== "ended") take(BROKEN);
  }
}

function setBusy(busy) {
  page.send.hidden = page.fresh.disabled = page.stop.disabled = busy;
  page.stop.hidden = !busy;
}

async function send() {
  const text = page.text.value;
  if (page.send.hidden || !text.trim()) return;
  setBusy(true);
  complain(null);
  try {
    const ask = { conversation: chat.conversation, model: page.model.value || null, effort: page.effort.value || null };
    const response = await request("/api/chat", {}, { ...ask, text });
    // Only now, so that a refused message is not lost.
    page.text.value = page.text.value.replace(text, "");
    await receive(text, response).catch(() => {});
  } catch (error) {
    complain(error instanceof TypeError ? "aidd does not answer. Is `aidd serve` still running?" : error.message);
  }
  setBusy(false);
  remember();
}

function stop() {
  if (page.stop.hidden || page.stop.disabled) return;
  request("/api/chat/stop", {}, { conversation: chat.conversation }).catch((error) => complain(error.message));
}

async function loadOptions() {
  const { catalog, efforts } = await (await request("/api/chat/options")).json();
  const label = ({ id, tiers = [], input, output }) =>
    [id, ...tiers, ...(input == null || output == null ? [] : [`$${input} / $${output}`])].join(" · ");
  const offers = catalog.models;
  if (catalog.default && !offers.some(({ id }) => id === catalog.default)) offers.unshift({ id: catalog.default });
  page.model.append(...offers.map((offer) => new Option(label(offer), offer.id)));
  page.model.value = offers.some(({ id }) => id === chat.model) ? chat.model : (catalog.default ?? offers[0]?.id);
  page.model.title = `Models of ${catalog.provider}, with dollars per million tokens in and out`;
  page.effort.append(...efforts.map((effort) => new Option(effort, effort)));
  page.effort.value = chat.effort ?? "";
  if (catalog.problem) page.model.title += `. The list is aidd's own, because ${catalog.problem}`;
  if (!offers.length) complain(catalog.problem);
}

for (const { text, lines } of chat.turns) {
  const show = addTurn(text);
  [...lines, ...(lines.at(-1)?.type === "ended" ? [] : [BROKEN])].forEach(show);
}
scrollTo(0, document.documentElement.scrollHeight);
page.send.onclick = send;
page.stop.onclick = stop;
page.fresh.onclick = () => {
  chat = { conversation: null, turns: [] };
  page.log.replaceChildren();
  complain(null);
  remember();
  page.text.focus();
};
page.text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
addEventListener("keydown", (event) => event.key === "Escape" && stop());
addEventListener("pagehide", remember);
loadOptions().catch((error) => complain(error.message));
