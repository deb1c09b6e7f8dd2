package attachment

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif" // registers the decoder
	"image/jpeg"
	"image/png"
	"sync"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // registers the decoder

	"github.com/errand/errand/llm"
)

const (
	// maxImageEdge is Anthropic's limit, in pixels, for a request with many images.
	maxImageEdge = 2000
	// maxImageBytes lets 20 images fit in a request of 20 MB, in base64.
	maxImageBytes = 750_000
	// maxImageFileBytes and maxImagePixels bound the memory that decoding uses.
	maxImageFileBytes = 50 << 20
	maxImagePixels    = 50_000_000
	jpegQuality       = 80
)

// decodeMutex keeps concurrent reads from holding several decoded images in memory.
var decodeMutex sync.Mutex

// scaleImage re-encodes media in place if it exceeds maxImageEdge or
// maxImageBytes, or has an EXIF orientation, which some APIs ignore. name
// identifies the image in errors.
func scaleImage(media *llm.Media, name string) error {
	config, _, err := image.DecodeConfig(bytes.NewReader(media.Data))
	if err != nil {
		return fmt.Errorf("%s is a corrupt image: %w", name, err)
	}
	if int64(config.Width)*int64(config.Height) > maxImagePixels {
		return fmt.Errorf("%s is %d×%d pixels, which exceeds the limit of %d megapixels; downscale it first", name, config.Width, config.Height, maxImagePixels/1_000_000)
	}
	longEdge := max(config.Width, config.Height)
	orientation := readOrientation(media)
	if longEdge <= maxImageEdge && len(media.Data) <= maxImageBytes && orientation == orientationUpright {
		return nil
	}
	decodeMutex.Lock()
	defer decodeMutex.Unlock()
	source, _, err := image.Decode(bytes.NewReader(media.Data))
	if err != nil {
		return fmt.Errorf("%s is a corrupt image: %w", name, err)
	}
	for edgeLength := min(longEdge, maxImageEdge); ; edgeLength = edgeLength * 3 / 4 {
		scaledImage := applyOrientation(resizeImage(source, edgeLength), orientation)
		var encodedImage bytes.Buffer
		// PNG keeps the text of a screenshot sharp, if it is small enough.
		if media.MIME != "image/jpeg" {
			media.MIME = "image/png"
			err = png.Encode(&encodedImage, scaledImage)
		}
		if media.MIME == "image/jpeg" || encodedImage.Len() > maxImageBytes {
			media.MIME = "image/jpeg"
			encodedImage.Reset()
			err = jpeg.Encode(&encodedImage, scaledImage, &jpeg.Options{Quality: jpegQuality})
		}
		if err != nil || encodedImage.Len() <= maxImageBytes {
			media.Data = encodedImage.Bytes()
			return err
		}
	}
}

// resizeImage returns source with its longer edge scaled to longEdge pixels, on a
// white background because JPEG has no alpha channel.
func resizeImage(source image.Image, longEdge int) *image.RGBA {
	bounds := source.Bounds()
	sourceEdge := max(bounds.Dx(), bounds.Dy(), 1)
	scaledImage := image.NewRGBA(image.Rect(0, 0, max(bounds.Dx()*longEdge/sourceEdge, 1), max(bounds.Dy()*longEdge/sourceEdge, 1)))
	draw.Draw(scaledImage, scaledImage.Bounds(), image.White, image.Point{}, draw.Src)
	// Transform needs no intermediate buffer, unlike Scale, which allocates 32 bytes per pixel.
	scaleX := float64(scaledImage.Bounds().Dx()) / float64(max(bounds.Dx(), 1))
	scaleY := float64(scaledImage.Bounds().Dy()) / float64(max(bounds.Dy(), 1))
	matrix := [6]float64{scaleX, 0, -scaleX * float64(bounds.Min.X), 0, scaleY, -scaleY * float64(bounds.Min.Y)}
	draw.BiLinear.Transform(scaledImage, matrix, source, bounds, draw.Over, nil)
	return scaledImage
}
