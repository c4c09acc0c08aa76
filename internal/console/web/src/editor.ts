// The SQL editor.

import {
  acceptCompletion,
  autocompletion,
  type CompletionSource,
  closeBrackets,
  closeCompletion,
  completionKeymap,
  completionStatus,
  insertBracket,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { keywordCompletionSource, SQLDialect, schemaCompletionSource } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { type EditorState, type Extension, Prec, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { quoteName } from "./format";

export type Schema = { name: string; history?: boolean; columns: { name: string; type: string }[] }[];

const keywords =
  "all and anti any array as asc asof between by case cast cross current_date current_timestamp desc describe distinct else end " +
  "except exclude exists explain filter following for from full group having ilike in inner intersect interval into is join " +
  "lateral left like limit not nulls offset on or order outer over partition pivot preceding qualify recursive right select semi " +
  "show some summarize table tables then to try_cast unbounded union unique unpivot using values when where window with";

const dialect = SQLDialect.define({
  keywords,
  types: "bigint boolean decimal double integer json timestamp timestamptz varchar",
  builtin: "approx_count_distinct avg coalesce count date_trunc epoch_ms max median min now quantile_cont round sum time_bucket",
  identifierQuotes: '"',
  caseInsensitiveIdentifiers: true,
});

/** sqlName quotes a name that needs it. */
export const sqlName = (name: string): string =>
  /^[a-z_]\w*$/i.test(name) && !keywords.split(" ").includes(name.toLowerCase()) ? name : quoteName(name);

/** completions offers tables, and the bare columns of those that the text names, or else of all. */
function completions(schema: () => Schema): CompletionSource[] {
  const columns = (table: Schema[number]) =>
    table.columns.map((c) => ({ label: c.name, apply: sqlName(c.name), detail: c.type, type: "property", boost: 1 }));
  const entries = (t: Schema[number]) => [t.name, ...(t.history ? [`history.${t.name}`] : [])].map((name) => [name, columns(t)]);
  const qualified: CompletionSource = (context) =>
    schemaCompletionSource({ dialect, schema: Object.fromEntries(schema().flatMap(entries)) })(context);
  const bare: CompletionSource = (context) => {
    const word = context.matchBefore(/[\w.'"]*/);
    if (!word || /[.'"]|^\d/.test(word.text) || (!word.text && !context.explicit)) return null;
    if (context.tokenBefore(["String", "LineComment", "BlockComment"]) || context.matchBefore(/\b(from|join)\s+\w*/i))
      return null;
    const words = new Set(context.state.doc.toString().toLowerCase().split(/\W+/));
    const named = schema().filter((t) => words.has(t.name));
    return { from: word.from, options: (named.length > 0 ? named : schema()).flatMap(columns), validFor: /^\w*$/ };
  };
  return [qualified, bare, keywordCompletionSource(dialect)];
}

const setFault = StateEffect.define<DecorationSet>();
const fault = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (marks, change) => change.effects.find((e) => e.is(setFault))?.value ?? (change.docChanged ? Decoration.none : marks),
  provide: (field) => EditorView.decorations.from(field),
});

const highlights = HighlightStyle.define([
  { tag: tags.keyword, class: "syntax-keyword" },
  { tag: [tags.typeName, tags.standard(tags.name)], class: "syntax-name" },
  { tag: tags.string, class: "syntax-string" },
  { tag: tags.special(tags.string), class: "syntax-plain" },
  { tag: [tags.number, tags.bool, tags.null], class: "syntax-number" },
  { tag: tags.comment, class: "muted" },
]);

/** Left to itself, Chrome gives text typed over a selection an inline style, which the page's policy refuses. */
function typeOverSelection({ inputType, data }: InputEvent, view: EditorView): boolean {
  const { state } = view;
  if (inputType !== "insertText" || !data || state.selection.main.empty) return false;
  view.dispatch(
    insertBracket(state, data) ?? state.update(state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true }),
  );
  return true;
}

/**
 * completionKeys has Enter accept a completion only once the user has asked for the list or moved in it, since
 * the list also opens by itself. Tab accepts whenever the list is open, and otherwise moves on as it does everywhere.
 */
function completionKeys(): Extension {
  let asked = false;
  const keys = completionKeymap.map((binding) => ({
    ...binding,
    run: (view: EditorView) => {
      const done = (asked || binding.run !== acceptCompletion) && binding.run?.(view) === true;
      asked ||= done && completionStatus(view.state) !== null;
      return done;
    },
  }));
  const closed = EditorView.updateListener.of(({ state }) => {
    asked &&= completionStatus(state) !== null;
  });
  return [closed, Prec.highest(keymap.of([...keys, { key: "Tab", run: acceptCompletion }]))];
}

/** Statement is the text to run, and where in the editor it was. */
export interface Statement {
  sql: string;
  from: number;
  state: EditorState;
}

export class Editor {
  readonly view: EditorView;

  constructor(schema: () => Schema, run: () => void, changed: (text: string) => void) {
    const runKey = () => {
      run();
      return true;
    };
    this.view = new EditorView({
      extensions: [
        EditorView.cspNonce.of(document.querySelector<HTMLElement>("[nonce]")?.nonce ?? ""),
        EditorView.contentAttributes.of({ "aria-label": "SQL statement" }),
        EditorView.updateListener.of((update) => update.docChanged && changed(update.state.doc.toString())),
        EditorView.lineWrapping,
        EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
        keymap.of([{ key: "Mod-Enter", run: runKey }, ...defaultKeymap, ...historyKeymap]),
        autocompletion({ override: completions(schema), icons: false, defaultKeymap: false }),
        completionKeys(),
        [dialect.extension, syntaxHighlighting(highlights), lineNumbers(), history(), bracketMatching(), closeBrackets(), fault],
        placeholder("SELECT …"),
      ],
    });
  }

  set(text: string): void {
    this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert: text } });
    this.view.dispatch({ selection: { anchor: this.view.state.doc.length } });
  }

  /** take returns the selection, or else all the text, and clears the completions and the mark of the last error. */
  take(): Statement {
    closeCompletion(this.view);
    this.view.dispatch({ effects: setFault.of(Decoration.none) });
    const { state } = this.view;
    const { from, to } = state.selection.main.empty ? { from: 0, to: state.doc.length } : state.selection.main;
    return { sql: state.sliceDoc(from, to), from, state };
  }

  /** mark underlines a place in a statement, which the server counts in characters from 1, and returns its line in the editor. */
  mark({ sql, from, state }: Statement, line: number, column: number): number {
    const lines = sql.split("\n").slice(0, line);
    lines.push([...(lines.pop() ?? "")].slice(0, column - 1).join(""));
    const at = from + Math.min(lines.join("\n").length, sql.trimEnd().length - 1);
    if (state.doc.eq(this.view.state.doc)) {
      const length = /^("[^"\n]*"|[\p{L}\p{N}_]+|.)/su.exec(state.sliceDoc(at))?.[0].length ?? 1;
      const marks = Decoration.set(Decoration.mark({ class: "fault" }).range(at, at + length));
      this.view.dispatch({ effects: setFault.of(marks), selection: { anchor: at }, scrollIntoView: true });
    }
    return state.doc.lineAt(at).number;
  }
}
