// Pages, sorts and filters the tables. Users' text is only ever set as text, never as markup.
"use strict";

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

for (const table of document.querySelectorAll("table[data-page]")) {
  const body = table.tBodies[0];
  const page = Number(table.dataset.page);
  const view = { rows: [...body.rows], limit: page, filter: "" };
  const more = make("button", { className: "more" });
  table.parentElement.after(more);

  const show = () => {
    const name = (row) => row.cells[0].textContent.toLowerCase();
    const matching = view.rows.filter((row) => name(row).includes(view.filter));
    const rest = matching.length - view.limit;
    for (const open of body.querySelectorAll("[aria-expanded]")) open.ariaExpanded = null;
    body.replaceChildren(...matching.slice(0, view.limit));
    more.hidden = rest <= 0;
    more.textContent = `Show more (${rest.toLocaleString("en")} left)`;
  };
  more.onclick = () => {
    view.limit *= 4;
    show();
  };
  if (table.dataset.classes) {
    addSorting(table, view, show);
    if (view.rows.length > page) addFilter(table, view, show);
    const classes = JSON.parse(table.dataset.classes);
    body.onclick = ({ target }) => target.value && toggleMatrix(target, classes);
  }
  show();
}

function addSorting(table, view, show) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const button = make("button", { textContent: heading.textContent });
    heading.replaceChildren(button);
    button.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const isNumber = heading.classList.contains("number");
      const keyed = view.rows.map((row) => {
        const text = row.cells[column].textContent;
        return [isNumber ? parseFloat(text.replaceAll(",", "")) : text, row];
      });
      // Empty cells stay last in both directions.
      keyed.sort(([a], [b]) =>
        isNumber ? isNaN(a) - isNaN(b) || sign * (a - b) : !a - !b || sign * byName(a, b),
      );
      view.rows = keyed.map(([, row]) => row);
      show();
    };
  });
}

function addFilter(table, view, show) {
  const label = "Find an annotator";
  const input = make("input", { type: "search", placeholder: label, ariaLabel: label });
  input.oninput = () => {
    view.filter = input.value.trim().toLowerCase();
    show();
  };
  table.parentElement.before(input);
}

// A button's value is its annotator's confusion matrix in percent, a byte for each entry.
function toggleMatrix(button, classes) {
  const row = button.closest("tr");
  const wasOpen = button.ariaExpanded === "true";
  button.ariaExpanded = String(!wasOpen);
  if (wasOpen) return row.nextElementSibling.remove();

  const percents = atob(button.value);
  const heading = (textContent) => make("th", { textContent });
  const matrix = make("table", { className: classes.length > 6 ? "matrix wide" : "matrix" });
  matrix.createCaption().textContent = "True class (rows) and label given, %";
  matrix.insertRow().append(...["", ...classes].map(heading));
  classes.forEach((truth, t) => {
    const line = matrix.insertRow();
    line.append(heading(truth));
    classes.forEach((_, l) => {
      const share = percents.charCodeAt(t * classes.length + l);
      const cell = line.appendChild(make("td", { textContent: share }));
      cell.style.setProperty("--share", share);
    });
  });
  const holder = make("tr");
  const cell = holder.appendChild(make("td", { colSpan: row.cells.length }));
  cell.appendChild(make("div", { className: "pane" })).append(matrix);
  row.after(holder);
}
