// Shares of preference, from the draws that payload.py stored.

const data = JSON.parse(document.getElementById("data").textContent);

// With few draws or slopes, a filter gets up to this many simulated people in each draw.
const MOST_PEOPLE = 1024;
const MOST_NUMBERS = 8e6;

function unpack({ shape, unit, data: text }) {
  const bytes = new DataView(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
  const values = new Float32Array(bytes.byteLength / 2);
  for (let i = 0; i < values.length; i++) {
    values[i] = bytes.getInt16(2 * i, true) * unit[i % unit.length];
  }
  return { shape, values };
}

const [weights, centres, factors, stretch, points, multiplier] = [
  "weights", "centres", "factors", "stretch", "points", "multiplier",
].map((name) => unpack(data[name]));
const [drawCount, cellCount, coefCount] = centres.shape;
const [kindCount, columnCount] = multiplier.shape;

// Turns latent slopes into slopes in utility, as SlopeMap.slopes does.
function constrained(latent) {
  const { logs, matrix, price } = data.map;
  for (const k of logs) latent[k] = Math.exp(latent[k]);
  const sizes = latent.map((size, k) => (price < 0 || k === price ? size : size * latent[price]));
  matrix.forEach((row, k) => {
    latent[k] = 0;
    for (let j = 0; j < coefCount; j++) if (row[j]) latent[k] += row[j] * sizes[j];
  });
}

// Simulates, in mirrored pairs, the people of a filter: their slopes and weights in each draw.
function simulate({ cells, scale }) {
  const size = data.random.length;
  const people = Math.min(MOST_PEOPLE, MOST_NUMBERS / drawCount / columnCount);
  const mass = cells.map((cell) => {
    let total = 0;
    for (let draw = 0; draw < drawCount; draw++) total += weights.values[draw * cellCount + cell];
    return total;
  });
  const whole = mass.reduce((a, b) => a + b);
  const copies = mass.map((own) => (size ? 2 * Math.ceil((people * own) / whole / 2 + 1e-9) : 1));
  const count = copies.reduce((a, b) => a + b);
  const slopes = new Float32Array(drawCount * count * columnCount);
  const weight = new Float32Array(drawCount * count);
  const latent = new Float64Array(coefCount);
  const noise = new Float64Array(coefCount);
  for (let draw = 0, person = 0; draw < drawCount; draw++) {
    let point = 0;
    cells.forEach((cell, index) => {
      const at = draw * cellCount + cell;
      const factor = (draw * factors.shape[1] + Math.floor(cell / kindCount)) * size * size;
      for (let copy = 0; copy < copies[index]; copy++, person++) {
        if (copy % 2 === 0) {
          const first = (point++ % points.shape[0]) * size;
          for (let k = 0; k < size; k++) {
            let total = 0;
            for (let j = 0; j <= k; j++) {
              total += points.values[first + ((j + draw) % size)] * factors.values[factor + j * size + k];
            }
            noise[data.random[k]] = total;
          }
        }
        for (let k = 0; k < coefCount; k++) {
          latent[k] = centres.values[at * coefCount + k] + (copy % 2 ? -noise[k] : noise[k]);
        }
        if (data.map) constrained(latent);
        for (let column = 0; column < columnCount; column++) {
          slopes[person * columnCount + column] =
            latent[data.sources[column]] *
            stretch.values[draw * columnCount + column] *
            multiplier.values[(cell % kindCount) * columnCount + column];
        }
        weight[person] = (weights.values[at] * scale[index]) / copies[index];
      }
    });
  }
  return { slopes, weight, count };
}

// Returns a product's row of the coding. A number between two of the grid's is a blend of them.
function coded(values) {
  const row = new Array(columnCount).fill(1);
  data.attributes.forEach(({ grid, table }, index) => {
    const value = values[index];
    let [low, high, part] = [value, value, 0];
    if (grid) {
      high = Math.max(1, grid.findIndex((number) => number >= value));
      low = high - 1;
      part = (value - grid[low]) / (grid[high] - grid[low]);
    }
    for (let c = 0; c < columnCount; c++) row[c] *= (1 - part) * table[low][c] + part * table[high][c];
  });
  return row;
}

// Returns a row's utility for every simulated person in every draw.
function utilities(crowd, row) {
  const used = row.flatMap((x, column) => (x ? [column] : []));
  const result = new Float32Array(crowd.weight.length);
  for (let person = 0; person < result.length; person++) {
    let total = 0;
    for (let i = 0; i < used.length; i++) {
      total += row[used[i]] * crowd.slopes[person * columnCount + used[i]];
    }
    result[person] = total;
  }
  return result;
}

// Returns the mean and interval of each option's share, given all their utilities.
function shares(crowd, options) {
  const draws = options.map(() => []);
  const odds = new Float64Array(options.length);
  for (let draw = 0; draw < drawCount; draw++) {
    const totals = new Float64Array(options.length);
    let mass = 0;
    for (let person = draw * crowd.count; person < (draw + 1) * crowd.count; person++) {
      let [largest, sum] = [-Infinity, 0];
      for (let j = 0; j < odds.length; j++) largest = Math.max(largest, options[j][person]);
      for (let j = 0; j < odds.length; j++) sum += odds[j] = Math.exp(options[j][person] - largest);
      for (let j = 0; j < odds.length; j++) totals[j] += (crowd.weight[person] * odds[j]) / sum;
      mass += crowd.weight[person];
    }
    if (mass > 0) totals.forEach((total, j) => draws[j].push(total / mass));
  }
  return draws.map((own) => {
    // Among the draws of a maximum-likelihood fit, one is the estimate itself.
    const central = data.estimate.length ? data.estimate.map((draw) => own[draw]) : own;
    const mean = central.reduce((a, b) => a + b, 0) / central.length;
    own.sort((a, b) => a - b);
    const quantile = (level) => own[Math.round(level * (own.length - 1))];
    return { mean, low: quantile((1 - data.prob) / 2), high: quantile((1 + data.prob) / 2) };
  });
}
