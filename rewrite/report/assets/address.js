// Each view has an address after the page's #, such as `node=12&side=after`. Links go by index, since names repeat.

const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// The settings of the table of rules stay while the view changes.
function address(settings) {
  const { sort, idle } = current();
  const given = Object.entries({ sort, idle, ...settings }).filter(([, setting]) => setting !== undefined);
  return `#${new URLSearchParams(given)}`;
}

const go = (settings) => location.assign(address(settings));

// An index that was read from the address, or undefined if the table has no such row.
const indexIn = (table, text) => (/^\d+$/.test(text ?? "") && +text < table.length ? +text : undefined);

const link = (settings, children) => html("a", { href: address(settings) }, children);

function nodeLink(node, side) {
  const { op, name } = nodeOn(side, node);
  return link({ node, side }, [html("b", {}, op), ` ${name}`]);
}

// The address of the node that computes a value or, for an input or a constant, of the value.
function valueSettings(value, side) {
  return producers().has(value) ? { node: producers().get(value), side } : { value, side };
}

function valueLink(value, side) {
  const { name, constant } = valueOn(side, value);
  return link(valueSettings(value, side), name || (constant ? "a constant" : "a value"));
}

function firingLink(firing) {
  const position = firingsOf.get(firing.rule).indexOf(firing) + 1;
  return link({ rule: firing.rule, firing: position }, firing.rule);
}

// A place is a link if the report knows its node.
const placeLink = ({ node, place }) => (node === null ? html("span", {}, place) : link({ node }, place));
