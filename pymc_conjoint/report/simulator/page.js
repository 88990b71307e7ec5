// The controls and tables. Labels only ever enter the page as text nodes or attribute values.

const byId = (id) => document.getElementById(id);
const products = structuredClone(data.products);
const interval = `${+(100 * data.prob).toFixed(1)}% interval`;
let crowd;
let known;
let table = [];

function element(tag, attributes = {}, ...children) {
  const isShape = ["svg", "rect", "line"].includes(tag);
  const node = isShape
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const choices = (labels) => labels.map((label, value) => element("option", { value }, label));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const nameOf = (product) => product.name.trim() || `Product ${products.indexOf(product) + 1}`;

function levelLabel({ labels, numbers }, value) {
  return numbers ? (labels[numbers.indexOf(value)] ?? String(value)) : labels[value];
}

// Only the products that changed need their utilities computed again.
function market() {
  const rows = products.map((product) => coded(product.values));
  if (data.none && byId("none").checked) rows.push(data.none);
  const before = known;
  known = new Map(rows.map((row) => [row.join(), before.get(row.join()) ?? utilities(crowd, row)]));
  return rows.map((row) => known.get(row.join()));
}

function bar({ mean, low, high }, most, colour) {
  const x = (share) => (300 * share) / most || 0;
  return element(
    "svg",
    { width: 300, height: 16, "aria-hidden": true },
    element("rect", { width: x(mean), height: 16, fill: colour }),
    element("line", { x1: x(low), x2: x(high), y1: 8, y2: 8, stroke: "#1c2330", "stroke-width": 2 }),
  );
}

function showShares(target, heading, rows) {
  const most = Math.max(...rows.map((row) => row.high));
  const head = [heading, "Share", interval].map((text, i) =>
    element("th", { scope: "col", class: i ? "number" : "" }, text),
  );
  const body = rows.map((row) =>
    element(
      "tr",
      { "data-share": row.mean },
      element("th", { scope: "row" }, row.label),
      element("td", { class: "number" }, percent(row.mean)),
      element("td", { class: "number" }, `${percent(row.low)} to ${percent(row.high)}`),
      element("td", {}, bar(row, most, row.current ? "#e0a030" : "#7ba7e0")),
    ),
  );
  target.replaceChildren(element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
}

// Says what keeps the market from having shares, or returns an empty string.
function problem() {
  const invalid = document.querySelector("[aria-invalid=true]");
  if (invalid) {
    return `${invalid.ariaLabel} must be a number from ${invalid.min} to ${invalid.max}, the range tested.`;
  }
  const impossible = products.find((product) => impossibility(product.values));
  return impossible ? `${nameOf(impossible)} cannot exist. ${impossibility(impossible.values)}` : "";
}

function update() {
  const message = problem();
  byId("problem").textContent = message;
  byId("download").disabled = byId("draw").disabled = Boolean(message);
  byId("sensitivity").replaceChildren();
  if (message) return byId("shares").replaceChildren();
  table = shares(crowd, market()).map((share, index) => ({
    ...share,
    product: products[index],
    label: products[index] ? nameOf(products[index]) : "None",
  }));
  showShares(byId("shares"), "Product", table);
  const focus = Math.max(0, Math.min(byId("focus").selectedIndex, products.length - 1));
  byId("focus").replaceChildren(...choices(products.map(nameOf)));
  byId("focus").selectedIndex = focus;
}

function control(product, index) {
  const attribute = data.attributes[index];
  const label = { "aria-label": `${attribute.name} of product ${products.indexOf(product) + 1}` };
  const { grid } = attribute;
  const isNumber = grid && !(attribute.is_flag && grid.includes(product.values[index]));
  const input = isNumber
    ? element("input", { ...label, type: "number", min: grid[0], max: grid.at(-1), step: "any", required: "" })
    : element("select", label, ...choices(attribute.labels));
  input.value = isNumber || !grid ? product.values[index] : attribute.numbers.indexOf(product.values[index]);
  input.addEventListener("input", () => {
    const value = Number(input.value);
    input.setAttribute("aria-invalid", !input.validity.valid);
    if (input.validity.valid) product.values[index] = isNumber || !grid ? value : attribute.numbers[value];
    update();
  });
  return input;
}

function productRow(product, position) {
  const name = element("input", { type: "text", "aria-label": `Name of product ${position + 1}` });
  name.value = product.name;
  name.addEventListener("input", () => {
    product.name = name.value;
    update();
  });
  const remove = element("button", { "aria-label": `Remove product ${position + 1}` }, "Remove");
  remove.disabled = products.length === 1;
  remove.addEventListener("click", () => {
    products.splice(position, 1);
    showProducts();
    byId("add").focus();
  });
  const cells = [name, ...data.attributes.map((_, index) => control(product, index)), remove];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

function showProducts() {
  const headings = ["Name", ...data.attributes.map((attribute) => attribute.name)];
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  byId("products").replaceChildren(element("thead", {}, head), element("tbody", {}, ...products.map(productRow)));
  update();
}

function drawSensitivity() {
  const position = byId("focus").selectedIndex;
  const { values } = products[position];
  // The rivals act together as one option, whose utility is the log of their summed odds.
  const others = market().filter((_, index) => index !== position);
  const rivals = (others[0] ?? []).map((_, person) => {
    let [largest, sum] = [-Infinity, 0];
    for (const other of others) largest = Math.max(largest, other[person]);
    for (const other of others) sum += Math.exp(other[person] - largest);
    return largest + Math.log(sum);
  });
  const rows = data.attributes.flatMap((attribute, index) =>
    attribute.labels.flatMap((label, level) => {
      const value = attribute.numbers ? attribute.numbers[level] : level;
      if (impossibility(values.with(index, value))) return [];
      const own = utilities(crowd, coded(values.with(index, value)));
      const current = value === values[index];
      const [share] = shares(crowd, others.length ? [own, rivals] : [own]);
      return { ...share, current, label: `${attribute.name}: ${label}${current ? " (now)" : ""}` };
    }),
  );
  showShares(byId("sensitivity"), nameOf(products[position]), rows);
}

// An apostrophe keeps a spreadsheet from running text as a formula.
function csvCell(cell) {
  if (typeof cell === "number") return String(cell);
  return `"${(/^(\s*[=+\-@]|[\t\r])/.test(cell) ? "'" + cell : cell).replaceAll('"', '""')}"`;
}

function download() {
  const segment = data.filters[byId("filter").value].label;
  const names = data.attributes.map((attribute) => attribute.name);
  const rows = table.map(({ label, product, mean, low, high }) => [
    label,
    ...data.attributes.map((own, index) => (product ? levelLabel(own, product.values[index]) : "")),
    segment,
    ...[mean, low, high].map((share) => +share.toFixed(4)),
  ]);
  const head = ["Product", ...names, "Segment", "Share", `Lower end of ${interval}`, `Upper end of ${interval}`];
  const text = [head, ...rows].map((row) => row.map(csvCell).join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: "shares.csv" }).click();
}

function chooseFilter() {
  crowd = simulate(data.filters[byId("filter").value]);
  known = new Map();
}

byId("filter").append(...choices(data.filters.map((filter) => filter.label)));
byId("none-label").hidden = !data.none;
byId("filter").addEventListener("input", () => {
  chooseFilter();
  update();
});
byId("none").addEventListener("input", update);
byId("add").addEventListener("click", () => {
  let number = products.length + 1;
  while (products.some(({ name }) => name === `Product ${number}`)) number++;
  products.push({ name: `Product ${number}`, values: [...products.at(-1).values] });
  showProducts();
  byId("products").querySelector("tbody tr:last-child input").focus();
});
byId("download").addEventListener("click", download);
byId("draw").addEventListener("click", drawSensitivity);
chooseFilter();
showProducts();
