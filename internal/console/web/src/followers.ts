// What reads from a table or writes to one, with its lag and last error.

import { badge, type Child, h, muted, table } from "./dom";
import { count, counted, duration, instant, secondsBetween } from "./format";
import { type Cursor, link, type Source, type StateTable, type Status } from "./status";

export const tableLink = (name: string): HTMLElement => h("a", { href: link("table", { name }) }, name);

/** sinksOf leaves out the cursors of subscribers, which are not in the config, and those of state tables. */
export const sinksOf = (status: Status): Cursor[] => status.cursors.filter((c) => !c.loose && !c.name.startsWith("state:"));

const lag = (rows: number, seconds: number): Child =>
  rows > 0 ? `${counted(rows, "row")} · ${duration(seconds)}` : muted("none");
const withError = (row: Child[], error?: string): Child[][] => (error ? [row, [error]] : [row]);
const failing = (now: number, since?: string) =>
  badge("bad", since ? `Failing for ${duration(secondsBetween(since, now))}` : "Failing");
const name = (text: string) => h("span", { class: "name", title: text }, text);

function list(titles: string[], rows: Child[][]): HTMLElement {
  const element = table(titles, rows);
  element.classList.add("followers");
  return element;
}

export function sinkTable(sinks: Cursor[], now: number): HTMLElement {
  const remarks = (c: Cursor) =>
    [c.last_error, ...(c.warnings ?? []), c.rejected && `${counted(c.rejected, "row")} went to the table rejected.`]
      .filter(Boolean)
      .join("\n");
  const row = (c: Cursor): Child[] => [
    h("span", {}, name(c.name), c.node && muted(` on ${c.node}`)),
    c.last_error ? failing(now, c.failing_since) : remarks(c) ? badge("warn", "Warning") : badge("good", "Healthy"),
    tableLink(c.table),
    lag(c.lag_rows, c.lag_seconds),
    count(c.rows),
  ];
  return list(
    ["Sink", "Status", "Table", ">Lag", ">Sent since start"],
    sinks.flatMap((c) => withError(row(c), remarks(c))),
  );
}

export function sourceTable(sources: Source[]): HTMLElement {
  const row = (s: Source): Child[] => [
    name(s.name),
    badge(s.state === "running" ? "good" : s.state === "retrying" ? "bad" : "warn", s.state),
    s.tables.join(", "),
    s.lag > 0 ? counted(s.lag, "message") : muted("none"),
    count(s.rejected),
    count(s.rows),
  ];
  const error = (s: Source) => s.last_error && `${s.last_error_at ? `${instant(s.last_error_at)} UTC: ` : ""}${s.last_error}`;
  return list(
    ["Source", "Status", "Tables", ">Lag", ">Rejected", ">Stored since start"],
    sources.flatMap((s) => withError(row(s), error(s))),
  );
}

/** stateTable lists state tables, or else rollups. */
export function stateTable(tables: StateTable[], now: number): HTMLElement {
  const health = (t: StateTable) => {
    if (t.last_error) return failing(now, t.error_since);
    if (t.parked > 0) return badge("warn", `${counted(t.parked, "key")} parked`);
    return t.rebuilding ? badge("warn", "Rebuilding") : badge("good", "Healthy");
  };
  const row = (t: StateTable): Child[] => [
    t.rollup ? name(t.name) : h("a", { href: link("state", { table: t.name }) }, t.name),
    health(t),
    t.from ? tableLink(t.from) : muted("the API"),
    lag(t.lag_rows, t.lag_seconds),
    ...(t.rollup ? [count(t.rollup.groups), count(t.rollup.expired_events + t.rollup.failed_events)] : [count(t.documents)]),
  ];
  const [kind, ...counts] = tables[0]?.rollup ? ["Rollup", ">Groups", ">Events left out"] : ["State table", ">Documents"];
  return list(
    [kind, "Status", "From", ">Lag", ...counts],
    tables.flatMap((t) => withError(row(t), t.last_error)),
  );
}

export function nodeTable({ nodes, node, now, storage }: Status): HTMLElement {
  const rows = nodes.flatMap((m) => {
    const state = m.owner ? "adopted log" : m.state;
    const row = [
      h("span", {}, m.address, nodes.length > 1 && (m.owner ?? m.id) === node && muted(" · this node")),
      m.up ? badge(state === "active" ? "good" : "warn", state) : badge("bad", "Unreachable"),
      name(m.version),
      name(m.id),
      ...(storage.bucket ? [count(m.epoch ?? 0)] : []),
      m.up ? duration(secondsBetween(m.started, now)) : muted("–"),
    ];
    return withError(row, m.error || m.holding || (m.id === node ? storage.bucket?.error : undefined));
  });
  return list(["Node", "Status", "Version", ">ID", ...(storage.bucket ? [">Log epoch"] : []), ">Up for"], rows);
}
