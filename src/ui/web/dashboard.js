const LINES_KEPT = 2000;
const byId = (id) => document.getElementById(id);
const viewer = byId("viewer");

/** What the server is asked to show. */
const wanted = { run: "", find: "", features: 25, iterations: 15 };
/** The HTML last received for each section. */
const received = new Map();
/** For each transcript on the page, how much of it has been read. */
const positions = new WeakMap();

/** Runs `work` one call at a time, and once more if it was asked for meanwhile. */
function serially(work) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    while (again) {
      again = false;
      const started = performance.now();
      await work().catch((error) => complain(error.message));
      // A large backlog is read less often, to leave the processor to the run.
      await new Promise((resume) => setTimeout(resume, Math.min(2000, 3 * (performance.now() - started))));
    }
    running = false;
  };
}

function complain(text) {
  Object.assign(byId("trouble"), { textContent: text, hidden: !text });
}

let toastTimer;
function toast(text) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), 6000);
}

const refresh = serially(async () => {
  const html = await (await request("/api/view", wanted)).text();
  for (const fresh of [...new DOMParser().parseFromString(html, "text/html").body.children]) {
    if (received.get(fresh.id) === fresh.outerHTML) continue;
    received.set(fresh.id, fresh.outerHTML);
    replace(byId(fresh.id), fresh);
  }
  const { project, state } = byId("head").dataset;
  document.title = [project, state, "aidd"].filter(Boolean).join(" · ");
  byId("now").hidden = state !== "running";
  byId("run").value = wanted.run;
  byId("report").href = address("/report", { run: wanted.run });
  complain("");
  tick();
  follow();
});

/** Swaps a section, keeping what is unfolded, the focus, and the transcripts as they are scrolled. */
function replace(old, fresh) {
  const unfolded = [...old.querySelectorAll("details[open]")].map((details) => details.id);
  const focused = old.contains(document.activeElement) && document.activeElement.closest("details")?.id;
  const panes = [...old.querySelectorAll("[data-follow]")].map((pane) => [pane, pane.scrollTop]);
  old.replaceWith(fresh);
  for (const id of unfolded) byId(id)?.setAttribute("open", "");
  if (focused) byId(focused)?.querySelector("summary").focus({ preventScroll: true });
  for (const [pane, scrolled] of panes) {
    fresh.querySelector(`[data-follow="${pane.dataset.follow}"]`)?.replaceWith(pane);
    pane.scrollTop = scrolled;
  }
}

const follow = serially(async () => {
  for (const pane of document.querySelectorAll("[data-follow]")) {
    const iteration = pane.dataset.follow;
    const from = positions.get(pane) ?? 0;
    const excerpt = await request("/api/transcript", { iteration, from }).then(
      (response) => response.json(),
      (error) => void (from || pane.replaceChildren(error.message)),
    );
    if (!excerpt) continue;
    const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
    if (!from) pane.replaceChildren();
    if (excerpt.skipped) pane.append(element("div", "marked", `… \`aidd logs ${iteration}\` shows what is left out here`));
    const isJob = pane.closest(".job");
    append(pane, isJob ? excerpt.text.replace(/^\S+ \[TOKENS\].*\n/gm, "") : excerpt.text, transcriptTone);
    while (isJob && pane.childElementCount > LINES_KEPT) pane.firstChild.remove();
    if (atEnd) pane.scrollTop = pane.scrollHeight;
    positions.set(pane, excerpt.next);
  }
});

function append(pane, text, tone) {
  for (const line of text.split("\n").slice(0, -1)) {
    pane.append(element("div", tone(line, pane.lastElementChild?.className ?? ""), line));
  }
}

function transcriptTone(line, previous) {
  const tag = /^[\d:]{8} \[([A-Z ]+)\]( failed after)?/.exec(line);
  if (!tag) return previous;
  if (tag[2] || /REJECTED|BLOCKED|ERROR/.test(tag[1])) return "bad";
  if (/VERIFIED|COMPLETED|PLANNED|APPROVED/.test(tag[1])) return "good";
  if (/TOOL USE|NUDGE|ITERATION/.test(tag[1])) return "marked";
  return /PROMPT|THINKING|RESULT|TOKENS|STDERR/.test(tag[1]) ? "quiet" : "";
}

function diffTone(line) {
  if (line.startsWith("diff ")) return "marked";
  if (/^(@@|index |--- |\+\+\+ )/.test(line)) return "quiet";
  return { "+": "added", "-": "removed" }[line[0]] ?? "";
}

/** Opens the viewer, and returns its empty pane. */
function view(title) {
  const pane = Object.assign(element("pre", ""), { tabIndex: 0 });
  byId("viewed").textContent = title;
  viewer.querySelector("pre").replaceWith(pane);
  viewer.showModal();
  return pane;
}

async function send(message) {
  toast(await (await request("/api/control", {}, message)).text());
  refresh();
}

/** What a button does, by the name of its data attribute. */
const actions = {
  retry: (retry) => send({ retry }),
  approve: (approve) => send({ approve }),
  more(list) {
    wanted[list] += 100;
    refresh();
  },
  transcript(iteration) {
    view(`Iteration ${iteration}`).dataset.follow = iteration;
    follow();
  },
  async diff(of) {
    const text = await (await request("/api/diff", { of })).text();
    append(view(/^[0-9a-f]+$/.test(of) ? `Commit ${of.slice(0, 10)}` : of), text || "Nothing changed.\n", diffTone);
  },
};

const failed = (error) => toast(error.message);

document.addEventListener("click", ({ target }) => {
  if (target === viewer || target.id === "close") viewer.close();
  if (target.id === "stop") send("stop").catch(failed);
  for (const [name, value] of Object.entries(target.closest("button")?.dataset ?? {})) actions[name](value)?.catch(failed);
});
document.addEventListener("input", ({ target }) => {
  if (target.id !== "run" && target.id !== "find") return;
  wanted[target.id] = target.value;
  refresh();
});
byId("nudge").addEventListener("submit", (event) => {
  event.preventDefault();
  send({ nudge: event.target.elements.text.value }).then(() => event.target.reset(), failed);
});
viewer.addEventListener("close", () => delete viewer.querySelector("pre").dataset.follow);

let clockTimer;
function tick() {
  const clocks = document.querySelectorAll("[data-since]");
  for (const clock of clocks) {
    const seconds = Math.max(0, Math.round((Date.now() - Date.parse(clock.dataset.since)) / 1000));
    const [large, small, units] = seconds < 3600 ? [seconds / 60, seconds, "ms"] : [seconds / 3600, seconds / 60, "hm"];
    const rest = String(Math.floor(small % 60)).padStart(2, "0");
    clock.textContent = seconds < 60 ? `${seconds}s` : `${Math.floor(large)}${units[0]} ${rest}${units[1]}`;
  }
  clearTimeout(clockTimer);
  if (clocks.length) clockTimer = setTimeout(tick, 1000);
}

/** A hidden tab lets go of its connection, since a browser allows only a few to one server. */
let changes;
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource(address("/api/changes"));
  changes.onmessage = ({ data }) => (data === "view" ? refresh() : follow());
  changes.onerror = () => complain("aidd serve does not answer. If you have started it again, open its new address.");
}
document.addEventListener("visibilitychange", listen);
listen();
