// Each view has an address after the page's #, such as `node=12&side=after`. Links go by index, since names repeat.

const TABLE_SETTINGS = ["sort", "idle"]; // these stay while the view changes

const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function address(settings) {
  const kept = Object.entries(current()).filter(([name]) => TABLE_SETTINGS.includes(name));
  const all = Object.entries({ ...Object.fromEntries(kept), ...settings }).filter(([, setting]) => setting !== undefined);
  return `#${new URLSearchParams(all)}`;
}

const go = (settings) => location.assign(address(settings));

// `key` tells which element has the keyboard's focus once the view has been drawn anew.
const link = (settings, children, key = false) => html("a", { href: address(settings), "data-key": key }, children);

const nodeLink = (node, side) => link({ node, side }, [html("b", {}, nodes[node].op), ` ${nodes[node].name}`]);

// A link to the node that computes a value or, for an input or a constant, to the value.
function valueLink(value, side) {
  const { name, constant } = values[value];
  return link(valueSettings(value, side), name || (constant ? "a constant" : "a value"));
}

const valueSettings = (value, side) => (producers().has(value) ? { node: producers().get(value), side } : { value, side });

const firingLink = (firing) => link({ rule: firing.rule, firing: firingsOf.get(firing.rule).indexOf(firing) + 1 }, firing.rule);

// A place that has a node if the report knows which.
const placeLink = ({ node, place }) => (node === null ? place : link({ node }, place));

// An index that was read from the address, or undefined if the table has no such row.
const indexIn = (table, text) => (/^\d+$/.test(text ?? "") && +text < table.length ? +text : undefined);
