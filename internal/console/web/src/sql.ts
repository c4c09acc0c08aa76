// The SQL page. There is one, so that its text and result outlast a visit to another page.

import { Failure, type Session, token } from "./api";
import { blank, button, code, fill, h, heading, message, muted, notice, problem } from "./dom";
import { Editor, type Schema, sqlName } from "./editor";
import { count, counted } from "./format";
import { Grid } from "./grid";
import { Plot } from "./plot";
import { isPlan, planText, query, type Result, toCSV, toLines } from "./result";
import { type Context, eventTables, hasLake, type Status } from "./status";

const maxHistory = 50;
/** A longer statement is not kept, so that the history fits the browser's storage. */
const maxKeptChars = 20_000;
const runKeys = navigator.platform.startsWith("Mac") ? "⌘ Enter" : "Ctrl Enter";

/** A token's history lasts only as long as the token does, so that no other sees it. */
const historyStore = (): Storage => (token.header().Authorization ? sessionStorage : localStorage);
const past = (): string[] => JSON.parse(historyStore().getItem("history") ?? "[]");

function remember(sql: string): void {
  const statements = [sql, ...past().filter((other) => other !== sql)].filter((s) => s.length <= maxKeptChars);
  historyStore().setItem("history", JSON.stringify(statements.slice(0, maxHistory)));
}

function schemaOf(status: Status): Schema {
  const columns = [
    { name: "key", type: "string" },
    { name: "document", type: "json" },
  ];
  return [
    ...status.tables.filter((t) => t.kind !== "unlisted").map((t) => ({ ...t, history: hasLake(status, t.name) })),
    ...(status.state ?? []).map(({ name, rollup }) => ({ name, columns: rollup?.columns ?? columns })),
  ];
}

/** example returns a first statement, which gives a chart if it can. */
function example(status: Status): string {
  const table = eventTables(status).find((t) => t.rows > 0);
  const time = table?.columns.find((c) => c.type === "timestamp");
  if (!table || !time) return table ? `SELECT * FROM ${sqlName(table.name)} LIMIT 100` : "SHOW TABLES";
  return `SELECT date_trunc('minute', ${sqlName(time.name)}) AS minute, count(*) AS events\nFROM ${sqlName(table.name)}\nGROUP BY 1 ORDER BY 1`;
}

class SQLPage {
  readonly element: HTMLElement;
  readonly editor: Editor;
  private readonly runButton = button("Run", () => this.run(), { class: "primary", id: "run" });
  private readonly cancelButton = button("Cancel", () => this.running?.abort(), { hidden: true, id: "cancel" });
  private readonly chartButton = button("Chart", () => this.showChart(this.chart.hidden === true), { hidden: true });
  private readonly downloadButton = button("Download CSV", () => this.download(), { hidden: true, id: "download" });
  private readonly historyButton = button("History", () => this.showHistory(this.history.hidden === true), { id: "history" });
  private readonly history = h("div", { class: "history", hidden: true });
  private readonly outcome = h("span", { class: "muted grow", role: "status" });
  private readonly output = h("section", { class: "panel output", "aria-label": "Result" });
  private chart = h("div");
  private running?: AbortController;
  private shown = new AbortController(); // ends when the output is replaced
  private result?: Result;

  constructor(session: Session, status: () => Status) {
    const keep = (text: string) => sessionStorage.setItem("draft", text.length <= maxKeptChars ? text : "");
    this.editor = new Editor(
      () => schemaOf(status()),
      () => this.run(),
      keep,
    );
    this.editor.set(sessionStorage.getItem("draft") || example(status()));
    const keydown = ({ key }: KeyboardEvent) => {
      if (key !== "Escape" || this.history.hidden) return;
      this.showHistory(false);
      this.editor.view.focus();
    };
    const actions = [this.runButton, this.cancelButton, this.outcome, this.chartButton, this.downloadButton, this.historyButton];
    this.element = h(
      "div",
      { class: "page full" },
      heading("SQL", muted(session.sql === "trino" ? "Answered by Trino" : "Read-only, in DuckDB's dialect")),
      h(
        "section",
        { class: "panel statement", keydown },
        this.editor.view.dom,
        this.history,
        h("div", { class: "toolbar" }, ...actions),
      ),
      this.output,
    );
    this.showHistory(false);
    fill(
      this.output,
      blank(h("kbd", {}, runKeys), " runs the statement, or the selection. ", h("kbd", {}, "Ctrl Space"), " completes."),
    );
  }

  async run(): Promise<void> {
    const statement = this.editor.take();
    if (!statement.sql.trim()) return;
    this.running?.abort();
    const mine = new AbortController();
    this.running = mine;
    this.cancelButton.hidden = false;
    this.outcome.textContent = "Running…";
    this.output.setAttribute("aria-busy", "true");
    this.showHistory(false);
    remember(statement.sql);
    const progress = (rows: number) => fill(this.outcome, `Running… ${counted(rows, "row")}`);
    const outcome = await query(statement.sql, mine.signal, progress).catch((error: Error) => error);
    if (this.running !== mine) return;

    this.shown.abort();
    this.shown = new AbortController();
    this.running = this.result = undefined;
    if (document.activeElement === this.cancelButton) this.runButton.focus();
    this.cancelButton.hidden = this.chartButton.hidden = this.downloadButton.hidden = true;
    this.outcome.textContent = "";
    this.output.removeAttribute("aria-busy");
    if (mine.signal.aborted) fill(this.output, blank("Cancelled."));
    else if (outcome instanceof Failure && outcome.line) {
      const line = this.editor.mark(statement, outcome.line, outcome.column ?? 1);
      fill(this.output, problem(`Line ${line}: ${message(outcome)}`));
    } else if (outcome instanceof Error) fill(this.output, problem(outcome));
    else if (isPlan(outcome)) fill(this.output, h("pre", { class: "plan", tabindex: 0 }, planText(outcome)));
    else this.show(outcome);
  }

  private show(result: Result): void {
    const { elapsed } = result;
    const whole = elapsed !== undefined;
    const lines = whole ? toLines(result) : undefined;
    const grid = new Grid("Rows", this.shown.signal);
    const plot = new Plot(this.shown.signal);
    this.result = result;
    this.chart = plot.element;
    this.outcome.textContent = whole ? `${counted(result.length, "row")} in ${count(elapsed)} ms` : "Incomplete";
    this.downloadButton.hidden = !whole;
    this.chartButton.hidden = !lines;
    const more = [`These are only the first ${count(result.length)} rows. For all, use `, code("hotfoot sql --format csv"), "."];
    fill(this.output, !whole && notice(...more), lines && plot.element, grid.element);
    grid.set(result);
    if (lines) plot.draw(lines);
    this.showChart(lines?.scatter !== true); // raw events are better read as rows
  }

  private showChart(on: boolean): void {
    this.chart.hidden = !on;
    this.chartButton.setAttribute("aria-pressed", String(on));
  }

  private showHistory(on: boolean): void {
    const recall = (sql: string) => {
      this.editor.set(sql);
      this.showHistory(false);
      this.editor.view.focus();
    };
    const entries = on ? past().map((sql) => button(sql.replace(/\s+/g, " "), () => recall(sql), { title: sql })) : [];
    fill(this.history, ...entries, entries.length === 0 && blank("Statements that you run are listed here."));
    this.history.hidden = !on;
    this.historyButton.setAttribute("aria-expanded", String(on));
    entries[0]?.focus();
  }

  private download(): void {
    if (!this.result) return;
    const href = URL.createObjectURL(toCSV(this.result));
    h("a", { href, download: "result.csv" }).click();
    this.shown.signal.addEventListener("abort", () => URL.revokeObjectURL(href));
  }
}

let page: SQLPage | undefined;
let asked = "";

/** runSQL goes to the SQL page and runs a statement. No address can do that, so no link from elsewhere runs one. */
export function runSQL(sql: string): void {
  asked = sql;
  location.hash = "#/sql";
}

export const queryButton = (table: string): HTMLElement =>
  button("Query", () => runSQL(`SELECT * FROM ${sqlName(table)} LIMIT 100`));

export function sqlPage({ session, status }: Context): HTMLElement {
  page ??= new SQLPage(session, status);
  if (asked) {
    page.editor.set(asked);
    page.run();
    asked = "";
  }
  queueMicrotask(() => page?.editor.view.focus());
  return page.element;
}
