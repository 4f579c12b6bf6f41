"use strict";
// But for the search, the page is whole without this script, which chooses what is shown.
// Users' names only ever become text nodes.

function followSlider(card, slider) {
  const parts = [...card.querySelectorAll("[data-ranks]")].map((element) => {
    const [rank, ...ranks] = element.dataset.ranks.split(",").map(Number);
    const labels = JSON.parse(element.dataset.labels ?? "null");
    return { element, rank, ranks: ranks.length ? ranks : [rank], labels };
  });
  const total = card.querySelectorAll(".event").length;

  slider.disabled = false;
  slider.addEventListener("input", () => {
    const count = Math.ceil((total * slider.value) / 100);
    card.querySelector("output").value = `${slider.value}%: the top ${count} of ${total} events`;
    for (const { element, rank, ranks, labels } of parts) {
      element.classList.toggle("chosen", rank < count);
      if (labels) element.textContent = labels[ranks.filter((one) => one < count).length] ?? labels.at(-1);
    }
  });

  card.addEventListener("pointerover", ({ target }) => {
    const pointed = parts.find(({ element }) => element.contains(target))?.ranks ?? [];
    for (const { element, ranks } of parts) {
      element.classList.toggle("pointed", ranks.some((rank) => pointed.includes(rank)));
    }
  });
}

function offerChoice(cards) {
  const buttons = [...document.querySelectorAll("#choose-query button")];
  const explainer = document.querySelector("#choose-explainer select");
  let query = buttons[0].value;

  function show() {
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === query);
    for (const card of cards) {
      card.hidden = card.dataset.query !== query || card.dataset.explainer !== explainer.value;
    }
  }
  function followAddress() {
    const card = cards.find((one) => one.querySelector(".anchor").hash === location.hash);
    if (!card) return;
    ({ query, explainer: explainer.value } = card.dataset);
    show();
    card.scrollIntoView();
  }
  for (const button of buttons) {
    button.addEventListener("click", () => {
      query = button.value;
      show();
    });
  }
  explainer.addEventListener("change", show);
  addEventListener("hashchange", followAddress);
  explainer.parentElement.hidden = explainer.length < 2;
  buttons[0].parentElement.hidden = false;
  show();
  followAddress();
}

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function offerSearch(search, sources) {
  const [input, matches, found] = search.children;
  const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const folded = sources.map(([name]) => fold(name));

  function line(source, [destination, score, isFirstTime, reasons]) {
    // A tab stands for the source, and a line feed for the destination.
    const why = reasons.split(/([\t\n])/).map((part, place) =>
      place % 2 ? make("bdi", "", part === "\t" ? source : destination) : part,
    );
    const what = make("span", "what", make("b", "", make("bdi", "", destination)), " ");
    if (isFirstTime) what.append(make("span", "tag", "first time"));
    what.append(make("span", "why", ...why));
    const written = (score < 0 ? "−" : "+") + Math.abs(score).toFixed(2);
    return make("li", "", what, make("span", "amount", "score ", make("b", "", written)));
  }
  function show(index) {
    const [name, events, links] = sources[index];
    const count = `${events.toLocaleString("en")} event${events === 1 ? "" : "s"} so far`;
    found.replaceChildren(
      make("h3", "", "Next for ", make("bdi", "", name), " ", make("span", "note", count)),
      make("ol", "answers", ...links.map((link) => line(name, link))),
    );
    for (const button of matches.children) button.setAttribute("aria-pressed", button.value == index);
  }
  function look() {
    const wanted = fold(input.value.trim());
    const closeness = (index) => (folded[index] === wanted) + folded[index].startsWith(wanted);
    const best = [...sources.keys()]
      .filter((index) => folded[index].includes(wanted))
      .sort((one, other) => closeness(other) - closeness(one))
      .slice(0, 8);
    matches.replaceChildren(
      ...best.map((value) =>
        Object.assign(make("button", "", sources[value][0]), { value, onclick: () => show(value) }),
      ),
    );
    if (best.length) return show(best[0]);
    const missing = "No name on this page has that in it. ";
    found.replaceChildren(make("p", "note", missing, make("code", "", "chronolens recommend"), " answers for any source."));
  }
  input.addEventListener("input", look);
  search.hidden = false;
  look();
}

const cards = [...document.querySelectorAll("article")];
for (const card of cards) {
  const slider = card.querySelector("input[type=range]");
  if (slider) followSlider(card, slider);
}
const sources = document.querySelector("#sources");
if (sources) offerSearch(document.querySelector("#search"), JSON.parse(sources.textContent));
if (cards.length) offerChoice(cards);
