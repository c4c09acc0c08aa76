package json

import (
	stdjson "encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTextsComeBackFromAnArrayAsTheStandardLibraryReadsThem(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 9))
	pieces := []string{"a", "plain words", `"`, `\`, "\n", "\x01", "\x7f", " ", "!", "#", "é", "日本", "😀", ",", "]"}
	for range 1000 {
		want, line := make([]string, 1+rng.IntN(4)), []byte("[")
		for i := range want {
			for range rng.IntN(12) {
				want[i] += pieces[rng.IntN(len(pieces))]
			}
			require.Equal(t, AppendString(nil, want[i]), AppendString(nil, []byte(want[i])))
			line = append(AppendString(line, want[i]), ',')
		}
		line[len(line)-1] = ']'
		var theirs, ours []string
		require.NoError(t, stdjson.Unmarshal(line, &theirs))
		require.Equal(t, want, theirs)
		values, whole := SplitArray(nil, line)
		require.True(t, whole)
		for _, value := range values {
			ours = append(ours, string(AppendText(nil, value)))
		}
		require.Equal(t, want, ours)
		_, whole = SplitArray(nil, line[:rng.IntN(len(line))])
		require.False(t, whole)
	}
}

func TestSplitArrayKeepsValuesAsTheyAre(t *testing.T) {
	want := []string{"null", "true", "-0", "1e400", strings.Repeat("9", 76) + ".10", `{"a":[1,"]"]}`, strings.Repeat("[", 1000) + strings.Repeat("]", 1000)}
	values, whole := SplitArray(nil, []byte("["+strings.Join(want, ",")+"]"))
	require.True(t, whole)
	require.Len(t, values, len(want))
	for i, value := range values {
		require.Equal(t, want[i], string(AppendText(nil, value)))
	}
	for text, want := range map[string]bool{"[]": true, "[1,]": false, "[,1]": false, "[1]]": false, "[1][2]": false, "{}": false, strings.Repeat("[", 1<<20): false} {
		_, whole := SplitArray(nil, []byte(text))
		require.Equal(t, want, whole, "%.20s", text)
	}
}
