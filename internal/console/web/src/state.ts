// The state page: a key's document and maps.

import { request } from "./api";
import { blank, button, type Child, code, fill, form, h, heading, muted, notice, panel, patch, problem, table } from "./dom";
import { stateTable } from "./followers";
import { count, instant } from "./format";
import { parseExact, show, type Value } from "./json";
import { type Context, link, stateTables } from "./status";

const pageKeys = 50;

interface Page {
  name?: string;
  entries: { key: string; value: Value }[];
  more: boolean;
}

type Read = <T>(path: string, params?: Record<string, string>) => Promise<T>;

const sample = `state:
  spend:
    from: eventlog
    key: user
    mutate: {$increment: {total: amount}}`;

export function statePage({ params, signal, status, watch }: Context): HTMLElement {
  const tables = stateTables(status());
  const asked = params.get("table");
  const chosen = asked === null ? tables[0] : tables.find((t) => t.name === asked);
  if (!chosen && asked !== null)
    return h("div", { class: "page" }, heading("State"), notice("There is no state table ", code(asked), " that you may read."));
  if (!chosen) {
    const about = h(
      "p",
      {},
      "A state table keeps a JSON document for each key, updated by each event. This config totals each user's spending:",
    );
    const help = h("div", { class: "ways" }, h("div", {}, about, h("pre", {}, sample)));
    return h("div", { class: "page" }, heading("State"), panel("No state tables", null, help));
  }
  const { name } = chosen;
  const key = params.get("key") ?? "";
  const read: Read = async (path, query) =>
    parseExact(await (await request(`v1/${path}?${new URLSearchParams(query)}`, signal)).text());
  const go = (to: Record<string, string>) => {
    if (location.hash === link("state", to)) lookUp();
    else location.hash = link("state", to);
  };

  const [health, keys, parked, found] = [
    h("div", { class: "panel" }),
    h("div", { class: "keys" }),
    h("div", { class: "stack" }),
    h("div", { class: "stack" }),
  ];
  const settle = (into: HTMLElement, work: Promise<Child[]>) =>
    work.then(
      (parts) => fill(into, ...parts),
      (error) => fill(into, problem(error)),
    );
  const lookUp = () => settle(found, describe(read, name, key));
  // The list starts at the key, so that part of one finds it, unless the key was chosen from the list.
  const from = params.get("from") ?? key;
  const entry = ({ key: other }: Page["entries"][number]) =>
    h(
      "a",
      {
        href: link("state", { table: name, key: other, from }),
        "aria-current": other === key && "true",
        id: other === key && "chosen",
      },
      other,
    );
  const list = async (): Promise<Child[]> => {
    const { entries, more } = await read<Page>(`state/${name}`, { from, limit: String(pageKeys + 1) });
    const next = entries[pageKeys] ?? (more ? entries.at(-1) : undefined);
    const turn = (text: string, to: string) =>
      h("a", { class: "turn", href: link("state", { table: name, key, from: to }) }, text);
    return [
      from !== "" && turn("First keys", ""),
      ...entries.slice(0, pageKeys).map(entry),
      entries.length === 0 && blank(from ? "No keys from here on." : "No documents yet."),
      next && turn("Next keys", next.key),
    ];
  };
  settle(keys, list()).then(() => params.has("from") && document.getElementById("chosen")?.focus());
  lookUp();
  if (chosen.parked > 0) settle(parked, parkedKeys(read, name));
  watch(({ state = [], now }) =>
    patch(
      health,
      stateTable(
        state.filter((t) => t.name === name),
        now,
      ),
    ),
  );

  const select: HTMLSelectElement = h("select", {
    "aria-label": "State table",
    id: "state-table",
    change: () => go({ table: select.value }),
  });
  fill(select, ...tables.map((t) => h("option", { selected: t === chosen }, t.name)));
  const input = h("input", {
    "aria-label": "Key",
    id: "key",
    placeholder: "key",
    value: key,
    autocomplete: "off",
    spellcheck: "false",
  });
  const search = form(
    { class: "row" },
    () => go({ table: name, key: input.value }),
    select,
    input,
    h("button", { class: "primary" }, "Look up"),
  );
  const split = h("div", { class: "split" }, panel("Keys", null, keys), found);
  return h("div", { class: "page" }, heading("State", h("span", { class: "grow" }), search), health, parked, split);
}

/** after returns the least key that follows a key. */
const after = (key: string): string => `${key}\0`;

async function describe(read: Read, name: string, key: string): Promise<Child[]> {
  if (key === "") return [panel("Document", null, blank("Look up a key, or choose one from the list."))];
  // A browser takes these two in a path for folders, however they are escaped.
  const addressable = key !== "." && key !== "..";
  const path = `state/${name}/${encodeURIComponent(key)}/maps`;
  const [{ entries }, { maps, more }] = await Promise.all([
    read<Page>(`state/${name}`, { from: key, limit: "1" }),
    addressable ? read<{ maps: Page[]; more: boolean }>(path) : { maps: [], more: false },
  ]);
  const document = entries[0]?.key === key ? highlight(entries[0].value) : blank("This key has no document.");
  return [
    panel("Document", h("code", { class: "name muted" }, key), document),
    ...maps.map((map) => mapPanel(map, (from) => read(`${path}/${encodeURIComponent(map.name ?? "")}`, { from, limit: "100" }))),
    (more || !addressable) && notice("This key may have other maps, which ", code("hotfoot state"), " can read."),
  ];
}

function mapPanel(first: Page, next: (from: string) => Promise<Page>): HTMLElement {
  const [body, entries] = [h("div"), [] as Page["entries"]];
  const add = (page: Page) => {
    entries.push(...page.entries);
    const more = button("More", () => {
      more.disabled = true;
      next(after(entries.at(-1)?.key ?? "")).then(add, (error) => body.append(problem(error)));
    });
    const rows = entries.map((e) => [code(e.key), h("code", { class: "wrap" }, JSON.stringify(e.value))]);
    fill(body, table(["Key", "Value"], rows), page.more && h("div", { class: "toolbar" }, more));
  };
  add(first);
  return panel(first.name ?? "", muted("map"), body);
}

function highlight(document: Value): HTMLElement {
  const lines = JSON.stringify(document, null, 2).split("\n");
  const pre = h("pre", { class: "document" });
  for (const line of lines) {
    const [, indent = "", key = "", value = ""] = /^( *)("(?:[^"\\]|\\.)*": )?(.*)$/s.exec(line) ?? [];
    const kind = value.startsWith('"') ? "syntax-string" : /^[-\w]/.test(value) && "syntax-number";
    pre.append(indent + key, h("span", { class: kind }, value), "\n");
  }
  return pre;
}

async function parkedKeys(read: Read, name: string): Promise<Child[]> {
  type Parked = { key: string; error: string; since: string; queued: Value };
  const { keys, more } = await read<{ keys: Parked[]; more: boolean }>(`parked/${name}`, { limit: "10" });
  const rows = keys.flatMap((p) => [
    [
      h("a", { href: link("state", { table: name, key: p.key }) }, p.key),
      `${instant(p.since)} UTC`,
      count(Number(show(p.queued))),
    ],
    [p.error],
  ]);
  return [panel("Parked keys", more && muted("The first ten"), table(["Key", "Since", ">Waiting"], rows))];
}
