// The frame around the pages, and the way from an address to a page.

import { type Session, signOut } from "./api";
import { button, fill, h, message, muted, patch, problem } from "./dom";
import { exactNumbers } from "./json";
import { acceptDrops, loadPage } from "./load";
import { overviewPage } from "./overview";
import { queriesPage } from "./queries";
import { admit, brand } from "./signin";
import { sqlPage } from "./sql";
import { statePage } from "./state";
import { type Context, fetchStatus, link, type Status, stateTables } from "./status";
import { tablePage } from "./table";

const refreshMs = 2000;

const pages = new Map<string, [title: string, open: (context: Context) => HTMLElement]>([
  ["", ["Overview", overviewPage]],
  ["sql", ["SQL", sqlPage]],
  ["queries", ["Queries", queriesPage]],
  ["state", ["State", statePage]],
  ["load", ["Load", loadPage]],
  ["table", ["", tablePage]],
]);

function place(): { page: string; params: URLSearchParams; table: string | null } {
  const [page = "", ...query] = location.hash.slice(2).split("?");
  const params = new URLSearchParams(query.join("?"));
  return { page: pages.has(page) ? page : "", params, table: page === "table" ? params.get("name") : null };
}

/** themeButton goes round the system's theme, light and dark. */
function themeButton(): HTMLElement {
  const themes = ["auto", "light", "dark"];
  const element = button("", () => apply(themes[(themes.indexOf(document.documentElement.dataset.theme ?? "") + 1) % 3]), {
    class: "link",
  });
  const apply = (theme = "auto") => {
    document.documentElement.dataset.theme = theme;
    element.textContent = `Theme: ${theme}`;
    localStorage.setItem("theme", theme);
  };
  apply(localStorage.getItem("theme") ?? undefined);
  return element;
}

function run(session: Session, status: Status, theme: HTMLElement): void {
  const [nav, alerts, content] = [
    h("nav", { "aria-label": "Pages" }),
    h("div", { role: "alert" }),
    h("div", { class: "content" }),
  ];
  const main = h("main", { tabindex: -1 }, alerts, content);
  const footer = h(
    "footer",
    {},
    session.auth && button(`Sign out ${session.token}`, signOut, { class: "link", id: "sign-out" }),
    theme,
    h("a", { href: "console/LICENSES.txt" }, "Licences"),
  );
  fill(document.body, h("aside", {}, brand(), nav, footer), main);

  let visit = new AbortController();
  let watchers: ((status: Status) => void)[] = [];
  const drawFrame = (trouble = status.not_ready && `This node is not ready: ${status.not_ready}`) => {
    const { page, table } = place();
    const item = (href: string, title: string, current: boolean) => h("a", { href, "aria-current": current && "page" }, title);
    const listed = [...pages].filter(([name, [title]]) => title && (name !== "load" || session.write));
    const tables = status.tables.map(({ name }) => item(link("table", { name }), name, name === table));
    patch(
      nav,
      ...listed.map(([name, [title]]) => item(`#/${name}`, title, name === page)),
      h("div", { class: "tables" }, muted("Tables"), ...tables),
    );
    patch(alerts, trouble && h("p", { class: "trouble" }, trouble));
  };
  const open = () => {
    const { page, params, table } = place();
    const [title, build] = pages.get(page) ?? ["", overviewPage];
    const focused = main.contains(document.activeElement) ? document.activeElement?.id : undefined;
    visit.abort();
    [visit, watchers] = [new AbortController(), []];
    const watch = (draw: (status: Status) => void) => {
      watchers.push(draw);
      draw(status);
    };
    fill(content, build({ session, params, signal: visit.signal, status: () => status, watch }));
    document.title = `${table ?? title} · Hotfoot`;
    drawFrame();
    content.scrollTop = 0;
    (document.getElementById(focused ?? "") ?? main).focus();
  };
  const refresh = async () => {
    try {
      if (!document.hidden) status = await fetchStatus();
      drawFrame();
      for (const draw of watchers) draw(status);
    } catch (error) {
      drawFrame(`${message(error)} The figures below are out of date.`);
    }
    setTimeout(refresh, refreshMs);
  };
  addEventListener("hashchange", open);
  acceptDrops(
    () => {
      const { page, params, table } = place();
      return page === "state" ? (params.get("table") ?? stateTables(status)[0]?.name ?? null) : table;
    },
    (params) => {
      history.pushState(null, "", link("load", params));
      open();
    },
  );
  open();
  setTimeout(refresh, refreshMs);
}

async function start(): Promise<void> {
  if (!exactNumbers)
    throw new Error("This browser would round large integers. The console needs Chrome 123, Firefox 135 or Safari 18.4.");
  const theme = themeButton();
  const session = await admit();
  run(session, await fetchStatus(), theme);
}

start().catch((error: unknown) => {
  const retry = button("Try again", () => location.reload());
  fill(document.body, h("main", { class: "gate" }, h("div", { class: "panel signin" }, brand(), problem(error), retry)));
});
