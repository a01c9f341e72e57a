// Loads a transcript's steps on demand, and follows the reader in the outline.
import { SERVER_STOPPED_MESSAGE, createProblem, queryAll, queryOne } from "./dom.js";
import { highlightMatches } from "./matches.js";

/** The steps that are unfolded, and lack their body or its syntax highlighting. */
const INCOMPLETE_STEP = ".speech[data-lazy], [open][data-lazy]";

/** @type {HTMLElement[]} The steps to fetch. The latest is taken first, since the user is looking at it. */
const waitingSteps = [];
let isFetchingSteps = false;

/**
 * Queues a step that needs its body, and works through the queue one request at a time.
 * @param {Element | null} step
 */
export async function loadStep(step) {
  if (!(step instanceof HTMLElement) || !step.matches(INCOMPLETE_STEP)) return;
  delete step.dataset.lazy;
  waitingSteps.push(step);
  if (isFetchingSteps) return;
  isFetchingSteps = true;
  for (let next; (next = waitingSteps.pop()); ) await fetchBody(next);
  isFetchingSteps = false;
}

/** @param {HTMLElement} step */
async function fetchBody(step) {
  const [body] = queryAll(".body", step);
  if (!body) return;
  const [turn, message] = step.id.slice(1).split("-");
  let problem = SERVER_STOPPED_MESSAGE;
  try {
    const response = await fetch(`${queryOne("#transcript")?.dataset.steps}&turn=${turn}&message=${message}`);
    const html = await response.text();
    if (response.ok) {
      body.innerHTML = html;
      return highlightMatches(body);
    }
    const reason = new DOMParser().parseFromString(html, "text/html").querySelector("#results p")?.textContent;
    if (response.status === 404) problem = "This is no longer in the archive.";
    else if (response.status !== 403) problem = `This could not be loaded: ${reason ?? response.statusText}`;
  } catch {
    // The server did not answer, or stopped halfway.
  }
  // The step is fetched again when it is next unfolded or scrolled to.
  step.dataset.lazy = "";
  if (hasContent(step)) return;
  const note = createProblem(`${problem} `);
  const retry = Object.assign(document.createElement("button"), { textContent: "Try again" });
  retry.dataset.do = "retry";
  note.append(retry);
  body.replaceChildren(note);
}

/** @param {Element} step */
const hasContent = (step) => Boolean(step.querySelector(".body > :not(.problem)"));

/**
 * Fetches a step's output when it is unfolded, and its syntax highlighting when it nears the window.
 * @param {HTMLElement} transcript
 */
export function loadOnDemand(transcript) {
  const nearViewport = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && loadStep(entry.target)),
    { rootMargin: "600px" },
  );
  for (const step of queryAll(INCOMPLETE_STEP)) nearViewport.observe(step);
  // A step that starts unfolded also fires a toggle, so only a step without content is loaded here.
  transcript.addEventListener(
    "toggle",
    ({ target }) => target instanceof Element && !hasContent(target) && loadStep(target),
    true,
  );
}

/** Keeps the turn that is being read highlighted and visible in the outline. */
export function trackCurrentTurn() {
  const observer = new IntersectionObserver(
    (entries) => {
      const turn = entries.findLast((entry) => entry.isIntersecting)?.target;
      const link = turn && queryOne(`.outline [href="#${turn.id}"]`);
      if (!link?.parentElement) return;
      queryOne(".outline [aria-current]")?.removeAttribute("aria-current");
      link.setAttribute("aria-current", "true");
      link.parentElement.scrollTop = link.offsetTop - link.parentElement.clientHeight / 2;
    },
    { rootMargin: "-90px 0px -80% 0px" },
  );
  for (const turn of queryAll(".turn")) observer.observe(turn);
}
