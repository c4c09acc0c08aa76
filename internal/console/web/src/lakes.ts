// The health of a table's Iceberg sinks.

import { badge, type Child, code, muted, panel, table } from "./dom";
import { bytes, count, counted, duration, secondsBetween } from "./format";
import type { Cursor } from "./status";

interface Lake {
  name: string;
  rows: number;
  files: number;
  bytes: number;
  snapshots: number;
  last_upkeep?: string;
  upkeep_error?: string;
  gaps?: { from: number; to: number }[];
}

/** lakePanel describes the Iceberg tables of some sinks, with every node's rows, if there are any. */
export function lakePanel(sinks: (Cursor & { lake?: Lake })[], now: number): HTMLElement | false {
  const upkeep = (lake: Lake): Child => {
    if (lake.upkeep_error) return badge("bad", "Failing");
    return lake.last_upkeep ? `${duration(secondsBetween(lake.last_upkeep, now))} ago` : muted("not yet");
  };
  const row = (lake: Lake): Child[] => {
    const lost = (lake.gaps ?? []).reduce((sum, gap) => sum + gap.to - gap.from, 0);
    const gaps = lost > 0 ? badge("warn", counted(lost, "row")) : muted("none");
    return [code(lake.name), count(lake.rows), count(lake.files), bytes(lake.bytes), count(lake.snapshots), gaps, upkeep(lake)];
  };
  const rows = sinks.flatMap((c) => (c.lake && !c.node ? [row(c.lake)] : []));
  const titles = ["Iceberg table", ">Rows", ">Files", ">Size", ">Snapshots", ">Gaps", ">Last upkeep"];
  return rows.length > 0 && panel("Lake", null, table(titles, rows));
}
