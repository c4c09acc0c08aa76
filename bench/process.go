package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

// procFields returns the words that follow some text in one of the kernel's files about a process, or none if it has ended.
func procFields(pid int, file, after string) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(text), after)
	return strings.Fields(rest)
}

func sum(numbers []string) (total float64) {
	for _, text := range numbers {
		x, _ := strconv.ParseFloat(text, 64) // the kernel wrote it
		total += x
	}
	return total
}

// family returns a process and its children, such as the one that runs a node's SQL.
func family(p *testenv.Process) []int {
	pids := []int{p.Cmd.Process.Pid}
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pids[0])) // none if it has ended
	for _, thread := range threads {
		for _, child := range procFields(pids[0], "task/"+thread.Name()+"/children", "") {
			pids = append(pids, int(sum([]string{child})))
		}
	}
	return pids
}

// cpu returns the user and system seconds that a process and its children have used.
func (r *run) cpu(p *testenv.Process) (seconds float64) {
	if p.Exited() {
		return (p.Cmd.ProcessState.UserTime() + p.Cmd.ProcessState.SystemTime()).Seconds()
	}
	for _, pid := range family(p) {
		var used unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|2), &used) == nil { // the clock that clock_getcpuclockid names; /proc counts in steps of 10 ms
			seconds += float64(used.Nano()) / 1e9
		}
		if stat := procFields(pid, "stat", ") "); len(stat) > 15 {
			const ticksPerSecond = 100
			seconds += sum(stat[13:15]) / ticksPerSecond // of the children that have ended
		}
	}
	return seconds
}

// ownCPU is cpu for this process, and for the commands that it has run to their end.
func ownCPU() (seconds float64) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var used unix.Rusage
		_ = unix.Getrusage(who, &used) // it fails only on bad arguments
		seconds += float64(used.Utime.Nano()+used.Stime.Nano()) / 1e9
	}
	return seconds
}

// settle waits until a process's background work has ended, and returns its CPU seconds.
func (r *run) settle(p *testenv.Process) float64 {
	for before := r.cpu(p); ; {
		time.Sleep(500 * time.Millisecond)
		now := r.cpu(p)
		if now-before < 0.015 {
			return now
		}
		before = now
	}
}

// peakMiB adds up the peak resident memory of a process and of its children.
func (r *run) peakMiB(p *testenv.Process) (mib float64) {
	for _, pid := range family(p) {
		kib := procFields(pid, "status", "VmHWM:")
		mib += sum(kib[:min(len(kib), 1)]) / 1024
	}
	return mib
}

func (r *run) dirBytes(dir string) (size float64) {
	r.must(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += float64(info.Size())
		}
		return err
	}))
	return size
}

// medianMillis times the middle of several calls, after one that warms caches.
func medianMillis(calls int, f func()) float64 {
	f()
	var times []float64
	for range calls {
		start := time.Now()
		f()
		times = append(times, time.Since(start).Seconds()*1000)
	}
	return median(times)
}
