package attachment

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
)

func encodePNG(t *testing.T, source image.Image) []byte {
	t.Helper()
	var encodedImage bytes.Buffer
	if err := png.Encode(&encodedImage, source); err != nil {
		t.Fatal(err)
	}
	return encodedImage.Bytes()
}

func TestLargeImagesAreScaled(t *testing.T) {
	noiseImage := image.NewGray(image.Rect(0, 0, 1000, 900))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noiseImage.Pix)
	webp, _ := base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
	type result struct {
		mimeType      string
		width, height int
	}
	for name, test := range map[string]struct {
		data     []byte
		expected result
	}{
		"small WebP":     {webp, result{"image/webp", 1, 1}},
		"wide":           {encodePNG(t, image.NewGray(image.Rect(0, 0, 4000, 100))), result{"image/png", 2000, 50}},
		"one pixel wide": {encodePNG(t, image.NewGray(image.Rect(0, 0, 1, 9000))), result{"image/png", 1, 2000}},
		"many bytes":     {encodePNG(t, noiseImage), result{"image/jpeg", 1000, 900}},
	} {
		media, err := Validate(llm.Media{Data: test.data})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		config, _, _ := image.DecodeConfig(bytes.NewReader(media.Data))
		if actual := (result{media.MIME, config.Width, config.Height}); actual != test.expected {
			t.Errorf("%s: expected %v, actual %v", name, test.expected, actual)
		}
		if len(media.Data) > maxImageBytes {
			t.Errorf("%s: expected at most %d bytes, actual %d", name, maxImageBytes, len(media.Data))
		}
	}
}

func TestDecompressionBombIsRejected(t *testing.T) {
	const expected = "65535×65535 pixels"
	_, err := Validate(llm.Media{Data: []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00;")})
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("expected an error containing %q, actual %v", expected, err)
	}
}
