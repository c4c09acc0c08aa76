// A table's page: its columns, its commonest hash keys and its newest rows.

import { badge, blank, button, code, facts, fill, h, heading, muted, notice, panel, patch, problem, table } from "./dom";
import { sinksOf, sinkTable } from "./followers";
import { bytes, count, duration, quoteName, rate, shellWord } from "./format";
import { historyPanel } from "./history";
import { show } from "./json";
import { lakePanel } from "./lakes";
import { firstEvent, sizeOf, span } from "./overview";
import { query } from "./result";
import { queryButton } from "./sql";
import { type Context, hasLake, link, rateOf, same, type Table } from "./status";
import { Tail } from "./tail";

const topKeys = 10;

export function tablePage(context: Context): HTMLElement {
  const { session, params, signal, status, watch } = context;
  const name = params.get("name") ?? "";
  const find = () => status().tables.find((t) => t.name === name);
  const kind = find()?.kind;
  if (kind === undefined || kind === "unlisted") {
    const why = kind ? "This table is not in the config. It keeps its files until it is dropped." : "There is no such table.";
    return h("div", { class: "page" }, heading(name), notice(why));
  }

  const tail = new Tail(name, signal);
  const [top, columns, sinks, keys] = [
    h("div"),
    h("div", { class: "list" }),
    h("div", { class: "stack" }),
    h("div", { class: "list" }),
  ];
  // Counting reads the whole column, so it is done once and then only when asked for.
  const countKeys = () =>
    commonest(find(), context, tail).then(
      (list) => fill(keys, list),
      (error) => fill(keys, problem(error)),
    );
  const siblings = h("div", { class: "stack" });
  const data = h(
    "div",
    { class: "stack" },
    siblings,
    tail.element,
    h("div", { class: "pair" }, panel("Columns", null, columns), panel("Commonest keys", button("Recount", countKeys), keys)),
  );
  const history = h("div", { class: "stack", hidden: true });
  let counted = false;
  fill(keys, blank("No rows."));
  watch((now) => {
    const t = find();
    if (!t) return;
    const unused = t.committed === 0 && kind === "events";
    const figures = facts(
      ["Arriving", rate(rateOf(now, name)), "rows/s"],
      ["Held", count(t.rows), "rows"],
      ["Size", bytes(sizeOf(t)), `${bytes(t.disk_bytes)} sealed`],
      ["Time span", span(t), t.ttl_seconds > 0 ? `kept ${duration(t.ttl_seconds)}` : "kept for ever"],
    );
    patch(top, unused ? firstEvent(t, session, now) : figures);
    data.hidden = unused && t.columns.length === 0;
    tail.update(t);
    const role = (column: string) => (same(column, t.hash_by) ? "hash key" : same(column, t.sort_by) ? "sort key" : "");
    const rows = t.columns.map((c) => [
      code(c.name),
      muted(c.type),
      c.sibling_of ? badge("warn", `sibling of ${c.sibling_of}`) : muted(role(c.name)),
    ]);
    patch(siblings, siblingNotice(t));
    patch(columns, rows.length > 0 ? table(["Name", "Type", ">Role"], rows) : blank("Columns appear with the first row."));
    if (history.hidden && hasLake(now, name)) {
      history.hidden = false;
      history.append(historyPanel(() => find() ?? t, signal));
    }
    const own = sinksOf(now).filter((c) => c.table === name);
    patch(sinks, own.length > 0 && panel("Sinks", null, sinkTable(own, now.now)), lakePanel(own, now.now));
    if (counted && t.rows === 0 && !session.cluster) {
      counted = false;
      fill(keys, blank("No rows."));
    } else if (!counted && (t.rows > 0 || session.cluster)) {
      counted = true;
      fill(keys, blank("Counting…"));
      countKeys();
    }
  });
  const load =
    session.write && kind === "events" && h("a", { class: "button", href: link("load", { table: name }) }, "Load a file");
  const scope =
    session.cluster && notice("The figures, columns and tail are this node's only. Key counts are the whole cluster's.");
  return h(
    "div",
    { class: "page" },
    heading(name, h("span", { class: "grow" }), load, queryButton(name)),
    scope,
    top,
    data,
    history,
    sinks,
  );
}

/** siblingNotice says how to fold a table's siblings into the columns whose values they hold, if it has any. */
function siblingNotice({ name, columns }: Table): HTMLElement | false {
  const bases = new Set(columns.flatMap((c) => c.sibling_of ?? []));
  const commands = [...bases].map((base) => `hotfoot column retype ${name} ${shellWord(base)} string`);
  const text =
    "Values that did not fit their columns are in sibling columns. To fold them back, choose a type that holds them all:";
  return bases.size > 0 && notice(text, ...commands.map((command) => h("code", { class: "command" }, command)));
}

async function commonest(t: Table | undefined, { signal }: Context, tail: Tail): Promise<HTMLElement> {
  const key = t?.columns.find((c) => same(c.name, t.hash_by))?.name;
  if (!t || key === undefined)
    return blank(t?.hash_by ? `No row has the hash key, ${t.hash_by}.` : "This table has no hash key.");
  const sql = `SELECT ${quoteName(key)}, count(*), sum(count(*)) OVER () FROM ${quoteName(t.name)} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${topKeys}`;
  const result = await query(sql, signal);
  const rows = result.texts.map((_, i) => {
    const [value = null, n = null, total = null] = result.row(i);
    const share = Number(show(n)) / Number(show(total));
    const choose = () => {
      tail.filter(key, show(value));
      tail.element.scrollIntoView({ block: "nearest" });
    };
    const label =
      value === null
        ? h("span", { class: "null" }, "null")
        : button(show(value) || '""', choose, { class: "link name", title: "Filter the tail" });
    return [
      label,
      h("progress", { value: share, "aria-label": "Share" }),
      `${(100 * share).toFixed(1)}%`,
      count(Number(show(n))),
    ];
  });
  return rows.length > 0 ? table([key, "", ">Share", ">Rows"], rows) : blank("No rows.");
}
