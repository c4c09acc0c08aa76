// A table's history: its rows in the lake together with those that have yet to get there.

import { blank, button, code, fill, h, panel, problem } from "./dom";
import { sqlName } from "./editor";
import { counted } from "./format";
import { show } from "./json";
import { query } from "./result";
import { runSQL } from "./sql";
import { same, type Table } from "./status";

/** firstStatement charts the rows of each day if the sort key is a timestamp, and else lists the newest. */
function firstStatement(t: Table, from: string): string {
  const key = t.columns.find((c) => same(c.name, t.sort_by));
  if (key?.type !== "timestamp") return `SELECT * FROM ${from}${key ? ` ORDER BY ${sqlName(key.name)} DESC` : ""} LIMIT 100`;
  return `SELECT date_trunc('day', ${sqlName(key.name)}) AS day, count(*) AS events\nFROM ${from}\nGROUP BY 1 ORDER BY 1`;
}

/** historyPanel counts a table's history once, since that asks the lake and every node, and again when asked to. */
export function historyPanel(table: () => Table, signal: AbortSignal): HTMLElement {
  const [body, from] = [h("div", { class: "list" }), `history.${sqlName(table().name)}`];
  const again = () => button("Count again", recount, { class: "link" });
  const recount = (): Promise<void> =>
    query(`SELECT count(*) FROM ${from}`, signal).then(
      (result) => {
        const rows = counted(Number(show(result.row(0)[0] ?? null)), "row");
        fill(body, blank(code(from), ` has ${rows}, from the oldest in the lake to the newest. `, again()));
      },
      (error) => fill(body, problem(error), blank(again())),
    );
  fill(body, blank("Counting…"));
  recount();
  const ask = button("Query history", () => runSQL(firstStatement(table(), from)));
  return panel("History", ask, body);
}
