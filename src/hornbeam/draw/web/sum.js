// The page of a tree sum: a card for each of its parts, and a form that scores a row.

import { createCutoffPanel } from "./cutoffs.js";
import { createElement } from "./dom.js";
import { RowFields } from "./fields.js";
import { formatDecision, selectChild } from "./tree.js";

/**
 * @param {SumData} data
 * @param {number} value
 */
function formatScore({ decimals }, value) {
  return value.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "exceptZero" });
}

/**
 * @param {SumData} data
 * @param {SumTerm} term
 */
function createTermCard(data, { title, nodes }) {
  const rows = nodes.map(({ depth, label, rows, tests, value }) => {
    const style = `--colour:${data.colours[Number(value > 0)]};--length:${(50 * value) / data.maxValue}%`;
    return createElement(
      "tr",
      { style: `--depth:${depth - 1}` },
      createElement("td", { class: "branch" }, label),
      createElement("td", { class: "effect" }, tests ? "" : createElement("span", { style })),
      createElement("td", { class: "number" }, createElement("b", {}, tests ? "" : formatScore(data, value))),
      createElement("td", { class: "number muted" }, rows),
    );
  });
  const headings = [createElement("th", { colspan: 2 }, title), ...["adds", "rows"].map((text) => createElement("th", { class: "number muted" }, text))];
  return { rows, element: createElement("table", { class: "term" }, createElement("tr", {}, ...headings), ...rows.slice(1)) };
}

/**
 * Return the index of the leaf of `term` that `cells` reach.
 * @param {SumTerm} term
 * @param {Record<number, number>} cells
 */
function findLeafIndex({ nodes }, cells) {
  let index = 0;
  while (nodes[index].tests) {
    const childIndices = [...nodes.keys()].filter((other) => nodes[other].parent === index);
    index = childIndices[selectChild(nodes[index], cells).childIndex];
  }
  return index;
}

/**
 * @param {SumData} data
 * @param {number[]} scores
 */
function formatSumPrediction({ classNames, decimals, decision, link }, scores) {
  if (link === "identity") return `Prediction: ${scores[0].toLocaleString("en-US", { maximumFractionDigits: decimals })}`;
  if (link === "log") return `Prediction: ${Math.exp(scores[0]).toLocaleString("en-US", { maximumSignificantDigits: 4 })}`;
  const classScores = link === "logit" ? [0, 1].map((label) => (label === decision.event ? scores[0] : 0)) : scores;
  const weights = classScores.map((score) => Math.exp(score - Math.max(...classScores)));
  const total = weights.reduce((sum, weight) => sum + weight);
  return formatDecision(classNames, weights.map((weight) => weight / total), decision);
}

/** @param {SumData} data */
function showSum(data) {
  const cards = data.terms.map((term) => createTermCard(data, term));
  const verdict = createElement("p", { class: "verdict", "aria-live": "polite" });
  const equations = createElement("div", { class: "equations", tabindex: 0 });
  const fields = new RowFields(data, "", updateScores);

  function updateScores() {
    const { cells, error, prefix } = fields.readRow();
    const addends = data.scores.map(({ base }) => [base]);
    data.terms.forEach((term, termIndex) => {
      const leafIndex = error ? -1 : findLeafIndex(term, cells);
      cards[termIndex].rows.forEach((row, index) => row.setAttribute("aria-current", String(index === leafIndex)));
      if (!error) addends[term.score].push(term.nodes[leafIndex].value);
    });
    const scores = addends.map((values) => values.reduce((sum, value) => sum + value));
    verdict.textContent = error || prefix + formatSumPrediction(data, scores);
    const lines = data.scores.map(({ name }, index) => {
      const sum = addends[index].map((value) => formatScore(data, value)).join(" ");
      return createElement("p", {}, `${name}: ${sum} = `, createElement("b", {}, formatScore(data, scores[index])));
    });
    equations.replaceChildren(...(error ? [] : lines));
  }

  const sections = data.scores.flatMap(({ start }, score) => [
    createElement("h2", {}, start),
    createElement("div", { class: "terms" }, ...cards.filter((_, index) => data.terms[index].score === score).map(({ element }) => element)),
  ]);
  const parts = createElement("div", { class: "parts", tabindex: 0 }, ...sections, createElement("p", { class: "muted" }, data.linkNote));
  if (data.cutoffs) parts.append(createCutoffPanel(data.cutoffs));
  const titles = createElement("div", { class: "titles" }, createElement("h1", {}, data.title), createElement("p", { class: "muted" }, data.heading));
  const main = createElement("main", {}, parts, createElement("aside", {}, verdict, equations, fields.element));
  document.getElementById("app")?.append(createElement("div", { class: "hornbeam sum" }, createElement("header", {}, titles), main));
  updateScores();
}

showSum(JSON.parse(document.getElementById("data")?.textContent ?? ""));
