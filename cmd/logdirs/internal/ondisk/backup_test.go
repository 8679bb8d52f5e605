package ondisk

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

func TestBackupsDoNotPileUp(t *testing.T) {
	m := crashtest.NewMachine(source)
	for _, content := range []string{"a", "b", "c", "d", "d"} {
		for _, path := range []string{source + "/offsets", source + "/meta.properties"} {
			crashtest.Put(t, m, map[string]string{path: content})
			_, err := toolOn(m).backUp(path, path)
			require.NoError(t, err)
		}
	}
	require.Equal(t, map[string]string{
		"offsets": "d", "offsets.3.bak": "c", "offsets.4.bak": "d",
		"meta.properties": "d", "meta.properties.1.bak": "a", "meta.properties.3.bak": "c", "meta.properties.4.bak": "d",
	}, crashtest.Files(t, m, source))
}
