// The first page: are events arriving, what is held, and has it reached the lake?

import type { Session } from "./api";
import { badge, blank, type Child, code, facts, h, heading, muted, notice, panel, patch, table } from "./dom";
import { nodeTable, sinksOf, sinkTable, sourceTable, stateTable, tableLink } from "./followers";
import { bytes, count, counted, duration, instant, rate, secondsBetween, shellWord } from "./format";
import { colours, type Lines, Plot } from "./plot";
import { type Context, eventTables, rateOf, ratesOf, rollups, type Status, same, stateTables, sum, type Table } from "./status";

/** The chart starts this wide, and grows to the five minutes that the server keeps. */
const chartSeconds = 60;

export function overviewPage({ session, signal, watch }: Context): HTMLElement {
  const [top, lists] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const plot = new Plot(signal, chartSeconds);
  const chart = panel("Ingest", muted("Rows a second"), plot.element);
  watch((status) => {
    const events = eventTables(status);
    const sinks = sinksOf(status);
    const unused = events[0] !== undefined && events.every((t) => t.committed === 0) && !sinks.some((c) => c.last_error);
    const { sources = [], now } = status;
    const [state, totals] = [stateTables(status), rollups(status)];
    patch(top, unused && events[0] ? firstEvent(events[0], session, status) : summary(status));
    chart.hidden = unused || events.length === 0;
    if (!chart.hidden && status.arrivals.times.length > 0) plot.draw(ingestLines(status));
    const noSinks = blank(
      "No sinks, so rows stay on this node. Give a table ",
      code("compact"),
      " in the config to deliver it to a lake.",
    );
    patch(
      lists,
      status.reload?.error !== undefined &&
        notice(`The last reload failed, so an earlier config is in force: ${status.reload.error}`),
      panel("Tables", null, tableList(status)),
      panel("Sinks", null, sinks.length > 0 ? sinkTable(sinks, now) : noSinks),
      sources.length > 0 && panel("Sources", null, sourceTable(sources)),
      state.length > 0 && panel("State", null, stateTable(state, now)),
      totals.length > 0 && panel("Rollups", null, stateTable(totals, now)),
      panel("Nodes", null, nodeTable(status)),
    );
  });
  const scope =
    session.cluster &&
    notice("This is one node of a cluster. The figures are its own, and other nodes' sinks show only while they fail.");
  return h("div", { class: "page" }, heading("Overview"), scope, top, chart, lists);
}

function summary(status: Status): HTMLElement {
  const [events, sinks] = [eventTables(status), sinksOf(status)];
  const failing = sinks.filter((c) => c.last_error).length;
  const waiting = Math.max(0, ...sinks.map((c) => c.lag_seconds));
  let delivery: [string, Child, string?] = ["Delivery", muted("No sinks")];
  if (failing > 0) delivery = ["Delivery", h("span", { class: "bad" }, `${counted(failing, "sink")} failing`)];
  else if (sinks.some((c) => c.lag_rows > 0)) delivery = ["Delivery", duration(waiting), "behind"];
  else if (sinks.length > 0) delivery = ["Delivery", "Up to date"];
  return facts(
    ["Arriving", rate(sum(events, (t) => rateOf(status, t.name))), "rows/s"],
    ["Held", count(sum(events, (t) => t.rows)), "rows"],
    ["Size", bytes(sum(status.tables, sizeOf)), `${bytes(status.storage.free_bytes)} free`],
    delivery,
  );
}

/** ingestLines has a line for each event table, or one for all if there are more tables than colours. */
function ingestLines(status: Status): Lines {
  const names = eventTables(status).map((t) => t.name);
  const times = status.arrivals.times.map((ms) => ms / 1000);
  const lines = names.map((name) => ratesOf(status, name).map((n) => Math.round(n * 10) / 10));
  if (names.length <= colours.length) return { names, data: [times, ...lines] };
  return { names: ["all tables"], data: [times, times.map((_, i) => sum(lines, (line) => line[i] ?? 0))] };
}

export const sizeOf = (t: Table): number => t.disk_bytes + t.memory_bytes;

export function span({ first, last }: Table): HTMLElement {
  if (!first || !last) return muted("–");
  return h("span", { title: `${instant(first)} to ${instant(last)} UTC` }, duration(secondsBetween(first, last)));
}

function tableList(status: Status): HTMLElement {
  const age = (last: string) => secondsBetween(last, status.now);
  const row = (t: Table): Child[] => [
    h(
      "span",
      {},
      tableLink(t.name),
      t.kind === "system" && muted(" · system"),
      t.kind === "unlisted" && badge("warn", "Not in the config"),
    ),
    count(t.rows),
    rate(rateOf(status, t.name)),
    bytes(sizeOf(t)),
    span(t),
    t.last ? (age(t.last) < 3 ? "now" : `${duration(age(t.last))} ago`) : muted("–"),
    t.ttl_seconds > 0 ? duration(t.ttl_seconds) : "for ever",
  ];
  return table(["Table", ">Rows", ">Rows/s", ">Size", ">Time span", ">Last row", ">Kept"], status.tables.map(row));
}

const sampleValues: Record<string, unknown> = {
  int32: 1,
  int64: 1,
  float64: 1.5,
  bool: true,
  timestamp: "2025-01-01T00:00:00Z",
  json: {},
};

/** firstEvent shows how to fill a table that has never had a row. */
export function firstEvent({ name, hash_by, columns }: Table, session: Session, { nodes, node }: Status): HTMLElement {
  // The event must fit any columns that are declared, and must settle no other's type.
  const key = columns.find((c) => same(c.name, hash_by)) ?? columns[0];
  const event = JSON.stringify({ [key?.name ?? (hash_by || "event")]: sampleValues[key?.type ?? ""] ?? "hello" });
  const grpc = `${location.hostname}:${nodes
    .find((n) => n.id === node)
    ?.address.split(":")
    .at(-1)}`;
  const ingest = [
    "hotfoot ingest --grpc",
    shellWord(grpc),
    location.protocol === "https:" && "--tls",
    "--table",
    name,
    "events.csv",
  ];
  const curl = ["curl", shellWord(new URL(`v1/events/${name}`, location.href).href), "-d", shellWord(event)];
  if (session.auth) curl.push('-H "Authorization: Bearer $HOTFOOT_TOKEN"');
  const way = (title: string, ...rest: Child[]) => h("div", {}, h("h3", {}, title), ...rest);
  return panel(
    "Send your first event",
    badge("idle", "Waiting"),
    h(
      "div",
      { class: "ways" },
      way("From a terminal", h("pre", {}, curl.join(" "))),
      way(
        "From a CSV, JSON, Parquet or ORC file",
        h("pre", {}, ingest.filter(Boolean).join(" ")),
        session.write && h("p", {}, "Or drop it on this page, or ", h("a", { href: "#/load" }, "choose a file"), "."),
      ),
      way("From a service", h("p", {}, "Point Hotfoot's Go client, or any Talaria client, at ", code(grpc), ".")),
    ),
  );
}
