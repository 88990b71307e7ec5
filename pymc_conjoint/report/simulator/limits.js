// Which products can exist, from the rules that limits.py stored.

const valueOf = (values, name) => values[data.attributes.findIndex((own) => own.name === name)];

// Returns the tested values just below and just above a product's, which may be the same.
function neighbours(values, name) {
  const value = valueOf(values, name);
  const tested = data.limits.tested[name].toSorted((a, b) => a - b);
  return [
    tested.findLast((own) => own <= value) ?? tested[0],
    tested.find((own) => own >= value) ?? tested.at(-1),
  ];
}

// Lists the limits on a product's numbers, with its other attributes rounded down (0) or up (1).
function rangesOf(values, side) {
  const level = (name) => neighbours(values, name)[side];
  const ranges = data.limits.rules.filter(
    ({ number, when }) => number && Object.entries(when).every(([name, own]) => own.includes(level(name))),
  );
  for (const { number, components, least, most } of data.limits.sums) {
    let total = 0;
    for (const [name, adds] of Object.entries(components)) {
      total += adds[data.limits.tested[name].indexOf(level(name))];
    }
    const low = least * total;
    const high = most * total;
    const reason = `Here ${number} was only shown from ${+low.toPrecision(4)} to ${+high.toPrecision(4)}.`;
    ranges.push({ number, low, high, reason });
  }
  return ranges;
}

// Says why a product cannot exist, or returns undefined if it can.
function impossibility(values) {
  const below = rangesOf(values, 0);
  const above = rangesOf(values, 1);
  const isLow = ({ number, low }) => valueOf(values, number) < low;
  const isHigh = ({ number, high }) => valueOf(values, number) > high;
  for (const isBeyond of [isLow, isHigh]) {
    // Between two levels, a number may be whatever either of them allows.
    const broken = below.find(
      (range) => isBeyond(range) && above.some((other) => other.number === range.number && isBeyond(other)),
    );
    if (broken) return broken.reason;
  }
  const isNear = ([name, own]) => neighbours(values, name).some((value) => own.includes(value));
  return data.limits.rules.find(({ number, when }) => !number && Object.entries(when).every(isNear))?.reason;
}
