package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	// timedCalls is how many calls of a statement give its median. They follow one call that is timed on its own.
	timedCalls = 5

	hotfootMillis, clickHouseMillis = "Hotfoot, ms", "ClickHouse, ms"
	overClickHouse                  = "ratio"
)

// engine is a process that answers statements.
type engine struct {
	*testenv.Process
	ask func(s statement, a arguments, call int) (rows [][]any, seconds float64, err error)
}

func nodeEngine(n *testenv.Node) engine {
	return engine{n.Process, func(s statement, a arguments, call int) ([][]any, float64, error) {
		sql, start := a.fill(s.sql, call), time.Now()
		rows, err := askNode(n, sql)
		return rows, time.Since(start).Seconds(), err
	}}
}

func (c *clickHouse) engine() engine {
	return engine{c.Process, func(s statement, a arguments, call int) ([][]any, float64, error) {
		return c.post(a.fill(cmp.Or(s.clickHouse, s.sql), call), nil)
	}}
}

// timing is how long a statement takes, in milliseconds, and each call's answer.
type timing struct {
	first, median, cpu float64
	answers            [][][]any
}

func (r *run) time(e engine, s statement, a arguments, calls int) (t timing) {
	var millis, cpu []float64
	for call := range calls + 1 {
		before := r.cpu(e.Process)
		rows, seconds, err := e.ask(s, a, call)
		r.must(err)
		millis, cpu, t.answers = append(millis, seconds*1000), append(cpu, (r.cpu(e.Process)-before)*1000), append(t.answers, rows)
	}
	t.first, t.median, t.cpu = millis[0], median(millis[1:]), median(cpu[1:])
	return t
}

func measureSQL(r *run)  { r.compare(clicks, r.rows, slices.Concat(dashboard, exploration)) }
func measureLogs(r *run) { r.compare(logs, r.rows/10/bulkRows*bulkRows, logSearch) }

func judgeSQL(r *results) {
	r.judgeStatements("the dashboard's twelve", dashboard)
	r.judgeStatements("the other twelve", exploration)
}

func judgeLogs(r *results) { r.judgeStatements("the log queries", logSearch) }

// compare times statements in Hotfoot and in ClickHouse, and stops unless every answer is the same.
func (r *run) compare(d *dataset, rows int, statements []statement) {
	c, n, a := r.loadedClickHouse(d, rows), r.loadedNode(d, rows), newArguments(d, rows)
	r.sql(n, "select 1") // starts the engine
	c.settle(r)
	r.compareEngines(nodeEngine(n), c.engine(), a, statements)
}

func (r *run) compareEngines(node, clickHouse engine, a arguments, statements []statement) {
	for _, s := range statements {
		if !r.match.MatchString(s.name) {
			continue
		}
		ours, theirs := r.time(node, s, a, timedCalls), r.time(clickHouse, s, a, timedCalls)
		for call, want := range theirs.answers {
			if got := ours.answers[call]; !sameRows(got, want) {
				r.Fatalf("%s: Hotfoot answers\n%.2000s\nand ClickHouse\n%.2000s", s.name, fmt.Sprint(got), fmt.Sprint(want))
			}
		}
		r.record(hotfootMillis, s.name, ours.median)
		r.record(clickHouseMillis, s.name, theirs.median)
		r.record(overClickHouse, s.name, ours.median/theirs.median)
		r.record("Hotfoot, CPU ms", s.name, ours.cpu)
		r.record("ClickHouse, CPU ms", s.name, theirs.cpu)
		r.record("Hotfoot's first call, ms", s.name, ours.first)
		r.record("ClickHouse's first call, ms", s.name, theirs.first)
	}
}

// sameRows allows numbers to differ as much as adding floats in another order makes them.
func sameRows(a, b [][]any) bool {
	return slices.EqualFunc(a, b, func(a, b []any) bool {
		return slices.EqualFunc(a, b, func(a, b any) bool {
			y, isNumber := b.(float64)
			if !isNumber {
				return a == b
			}
			x, err := strconv.ParseFloat(fmt.Sprint(a), 64) // a sum of integers may come as text
			return err == nil && (x == y || (x != math.Trunc(x) || y != math.Trunc(y)) && math.Abs(x-y) <= 1e-9*math.Abs(y))
		})
	})
}

func (r *results) judgeStatements(which string, statements []statement) {
	if ratios := r.each(overClickHouse, statements); len(ratios) > 0 {
		r.atMost("Time ÷ ClickHouse's, geometric mean of "+which, geometricMean(ratios), 0.5)
		r.atMost("The worst of "+which, slices.Max(ratios), 2)
	}
}

// each returns a measure of those statements that were run.
func (r *results) each(measure string, statements []statement) (values []float64) {
	for _, s := range statements {
		values = append(values, r.of(measure, s.name))
	}
	return slices.DeleteFunc(values, math.IsNaN)
}

func geometricMean(values []float64) float64 {
	sum := 0.0
	for _, x := range values {
		sum += math.Log(x)
	}
	return math.Exp(sum / float64(len(values)))
}

const (
	baseMillis, tenfoldMillis = "ms", "ms on ten times the data"
	tenfoldCalls              = 41 // they are quick, and a bloom filter's false positives vary from one id to the next
)

var selective = []statement{oneID, newest100, lastMinute}

// measureTenfold times the statements that should not slow down as a table grows.
func measureTenfold(r *run) {
	for i, measure := range []string{baseMillis, tenfoldMillis} {
		r.do(func(r *run) {
			rows := []int{r.rows, 10 * r.rows}[i]
			n, a := r.loadedNode(clicks, rows), newArguments(clicks, rows)
			r.settle(n.Process)
			for _, s := range selective {
				t := r.time(nodeEngine(n), s, a, tenfoldCalls)
				if slices.ContainsFunc(t.answers, func(rows [][]any) bool { return len(rows) == 0 }) {
					r.Fatalf("%s: no rows", s.name)
				}
				r.record(measure, s.name, t.median)
				r.record("CPU "+measure, s.name, t.cpu)
			}
		})
	}
}

func judgeTenfold(r *results) {
	for _, s := range selective {
		r.atMost("Time on ten times the data ÷ before: "+s.name, r.of(tenfoldMillis, s.name)/r.of(baseMillis, s.name), 2)
	}
}
