package attachment

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"slices"
	"testing"

	"github.com/errand/errand/llm"
)

// encodeTIFF returns EXIF data that contains only the Orientation tag.
func encodeTIFF(byteOrder binary.AppendByteOrder, byteOrderMark string, orientation uint16) []byte {
	data := byteOrder.AppendUint32(byteOrder.AppendUint16([]byte(byteOrderMark), 42), 8)
	for _, field := range []uint16{1, 0x0112, 3} { // entry count, tag, type
		data = byteOrder.AppendUint16(data, field)
	}
	return append(byteOrder.AppendUint16(byteOrder.AppendUint32(data, 1), orientation), make([]byte, 6)...)
}

func insertPNGChunk(data, tiff []byte) []byte {
	const headerEnd = 33
	chunk := append([]byte("eXIf"), tiff...)
	chunk = binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk))
	return slices.Concat(data[:headerEnd], binary.BigEndian.AppendUint32(nil, uint32(len(tiff))), chunk, data[headerEnd:])
}

func validateAndDecode(t *testing.T, data []byte) image.Image {
	t.Helper()
	media, err := Validate(llm.Media{Data: data})
	if err != nil {
		t.Fatal(err)
	}
	decodedImage, _, err := image.Decode(bytes.NewReader(media.Data))
	if err != nil {
		t.Fatal(err)
	}
	return decodedImage
}

func TestEveryOrientationIsApplied(t *testing.T) {
	// The gray level of each pixel is its letter, so the rows are "abc" and "def".
	source := encodePNG(t, &image.Gray{Pix: []byte("abcdef"), Stride: 3, Rect: image.Rect(0, 0, 3, 2)})
	for orientation, expected := range map[uint16]string{
		0: "abc/def/", 1: "abc/def/", 2: "cba/fed/", 3: "fed/cba/", 4: "def/abc/",
		5: "ad/be/cf/", 6: "da/eb/fc/", 7: "fc/eb/da/", 8: "cf/be/ad/", 9: "abc/def/",
	} {
		decodedImage := validateAndDecode(t, insertPNGChunk(source, encodeTIFF(binary.LittleEndian, "II", orientation)))
		var actual []byte
		for y := range decodedImage.Bounds().Dy() {
			for x := range decodedImage.Bounds().Dx() {
				actual = append(actual, color.GrayModel.Convert(decodedImage.At(x, y)).(color.Gray).Y)
			}
			actual = append(actual, '/')
		}
		if string(actual) != expected {
			t.Errorf("orientation %d: expected %s, actual %s", orientation, expected, actual)
		}
	}
}

func TestScaledJPEGIsRotated(t *testing.T) {
	var encodedImage bytes.Buffer
	if err := jpeg.Encode(&encodedImage, image.NewGray(image.Rect(0, 0, 4000, 40)), nil); err != nil {
		t.Fatal(err)
	}
	payload := append([]byte("Exif\x00\x00"), encodeTIFF(binary.BigEndian, "MM", 6)...)
	data := slices.Concat([]byte{0xFF, 0xD8, 0xFF, 0xE1, 0, byte(len(payload) + 2)}, payload, encodedImage.Bytes()[2:])
	expected := image.Pt(20, 2000)
	if actual := validateAndDecode(t, data).Bounds().Size(); actual != expected {
		t.Errorf("size: expected %v, actual %v", expected, actual)
	}
}

func TestTruncatedEXIFIsIgnored(t *testing.T) {
	const entryEnd = 22
	tiff := encodeTIFF(binary.BigEndian, "MM", 6)
	for length := range entryEnd {
		if actual := parseOrientation(tiff[:length]); actual != orientationUpright {
			t.Errorf("%d bytes: expected %d, actual %d", length, orientationUpright, actual)
		}
	}
}
