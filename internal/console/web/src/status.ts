// The node's status, which one timer fetches for every page.

import { get, type Session } from "./api";

export interface Table {
  name: string;
  kind: "events" | "system" | "unlisted";
  rows: number;
  committed: number;
  /** The position of the first row that is held. */
  oldest: number;
  disk_bytes: number;
  memory_bytes: number;
  first?: string;
  last?: string;
  hash_by?: string;
  sort_by?: string;
  ttl_seconds: number;
  columns: { name: string; type: string; sibling_of?: string }[];
}

export interface Cursor {
  table: string;
  name: string;
  lag_rows: number;
  lag_seconds: number;
  loose?: boolean;
  rows: number;
  last_error?: string;
  failing_since?: string;
  warnings?: string[];
  rejected?: number;
  /** The address of another node, whose sinks are listed only while they fail. */
  node?: string;
}

export interface Source {
  name: string;
  tables: string[];
  state: string;
  lag: number;
  rows: number;
  rejected: number;
  last_error?: string;
  last_error_at?: string;
}

export interface StateTable {
  name: string;
  from?: string;
  documents: number;
  parked: number;
  lag_rows: number;
  lag_seconds: number;
  rebuilding?: boolean;
  last_error?: string;
  error_since?: string;
  rollup?: { groups: number; expired_events: number; failed_events: number; columns: Table["columns"] };
}

export interface Member {
  id: string;
  address: string;
  state: string;
  up: boolean;
  version: string;
  started: string;
  error?: string;
  holding?: string;
  /** Of a log in a bucket: how many times it has been taken. */
  epoch?: number;
  /** The node that has adopted this log. */
  owner?: string;
}

export interface Status {
  node: string;
  version: string;
  not_ready?: string;
  tables: Table[];
  storage: { free_bytes: number; total_bytes: number; bucket?: { epoch: number; takeovers: number; error?: string } };
  reload?: { error?: string };
  cursors: Cursor[];
  nodes: Member[];
  sources?: Source[];
  state?: StateTable[];
  /** Rows a second in each table, at each of the times. */
  arrivals: { times: number[]; tables: Record<string, number[]> };
  /** The server's clock, since the browser's may be wrong. */
  now: number;
}

/** Context is what a page is given. The signal ends when the user leaves the page. */
export interface Context {
  session: Session;
  signal: AbortSignal;
  params: URLSearchParams;
  status(): Status;
  /** watch calls draw now, and with each new status. */
  watch(draw: (status: Status) => void): void;
}

export async function fetchStatus(): Promise<Status> {
  const signal = AbortSignal.timeout(15_000);
  const [status, arrivals] = await Promise.all([
    get<Status>("v1/status", signal),
    get<Status["arrivals"]>("v1/arrivals", signal),
  ]);
  return { ...status, arrivals, now: arrivals.times.at(-1) ?? Date.now() };
}

/** rateOf returns the rows a second over the last few steps. */
export function rateOf(status: Status, table: string): number {
  const steps = ratesOf(status, table).slice(-3);
  return sum(steps, (n) => n) / Math.max(steps.length, 1);
}

export const ratesOf = ({ arrivals }: Status, table: string): number[] =>
  (Object.hasOwn(arrivals.tables, table) && arrivals.tables[table]) || [];
export const sum = <T>(items: T[], of: (item: T) => number): number => items.reduce((total, item) => total + of(item), 0);
/** same compares the names of columns, which match in any letter case. */
export const same = (a: string, b?: string): boolean => a.toLowerCase() === b?.toLowerCase();
/** hasLake reports whether a table has delivered to Iceberg, and so may have a history. */
export const hasLake = (status: Status, table: string): boolean => status.cursors.some((c) => c.table === table && "lake" in c);
export const eventTables = (status: Status): Table[] => status.tables.filter((t) => t.kind === "events");
export const stateTables = ({ state = [] }: Status): StateTable[] => state.filter((t) => !t.rollup);
export const rollups = ({ state = [] }: Status): StateTable[] => state.filter((t) => t.rollup);
export const link = (page: string, params: Record<string, string>): string => `#/${page}?${new URLSearchParams(params)}`;
