package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// isHarmful reports whether a terminal would obey r rather than show it.
func isHarmful(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escapeHarmful(s string, escape func(rune) string) string {
	plain := 0 // an export is nearly all printable ASCII
	for plain < len(s) && s[plain]-' ' < 0x7f-' ' {
		plain++
	}
	if !strings.ContainsFunc(s[plain:], isHarmful) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if isHarmful(r) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// harmless writes control characters as escapes, such as \n and \x1b.
func harmless(s string) string {
	return escapeHarmful(s, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// harmlessLines is harmless for a message, which keeps its lines and their indents.
func harmlessLines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = harmless(line)
	}
	return strings.Join(lines, "\n")
}

// harmlessJSON is harmless for compact JSON. Such characters stand only inside its strings, where an escape means the same.
func harmlessJSON(s string) string {
	return escapeHarmful(s, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}

func isTerminalFile(x any) bool {
	f, ok := x.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func yesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
}

// confirm returns nil if the operator has said yes beforehand, or now types the word.
func confirm(cmd *cobra.Command, yes bool, warning, word string) error {
	if yes || ask(cmd, fmt.Sprintf("%s\nType %s to go on: ", warning, harmless(word))) == word {
		return nil
	}
	return errors.New("not confirmed, so nothing was changed; a script can pass --yes")
}

func ask(cmd *cobra.Command, prompt string) string {
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // what came before an error is the answer
		typed <- strings.TrimSpace(line)
	}()
	select {
	case line := <-typed:
		return line
	case <-cmd.Context().Done(): // Ctrl-C
		return ""
	}
}
