"use strict";
// The page is whole without this script, which only chooses what is shown and coloured.

function followSlider(card, slider) {
  const parts = [...card.querySelectorAll("[data-ranks]")].map((element) => ({
    element,
    ranks: JSON.parse(element.dataset.ranks),
    labels: JSON.parse(element.dataset.labels ?? "null"),
  }));
  const total = card.querySelectorAll(".event").length;

  slider.disabled = false;
  slider.addEventListener("input", () => {
    const count = Math.ceil((total * slider.value) / 100);
    card.querySelector("output").value = `${slider.value}%: the top ${count} of ${total} events`;
    for (const { element, ranks, labels } of parts) {
      const chosen = ranks.filter((rank) => rank < count).length;
      element.classList.toggle("chosen", chosen > 0);
      if (labels) element.textContent = labels[chosen];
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
  for (const button of buttons) {
    button.addEventListener("click", () => {
      query = button.value;
      show();
    });
  }
  explainer.addEventListener("change", show);
  explainer.parentElement.hidden = explainer.length < 2;
  buttons[0].parentElement.hidden = false;
  show();
}

const cards = [...document.querySelectorAll("article")];
for (const card of cards) {
  const slider = card.querySelector("input[type=range]");
  if (slider) followSlider(card, slider);
}
if (cards.length) offerChoice(cards);
