package attachment

import (
	"bytes"
	"encoding/binary"
	"image"

	"github.com/errand/errand/llm"
)

// exifOrientation is a value of the EXIF Orientation tag, from 1 to 8.
type exifOrientation uint16

const (
	orientationUpright exifOrientation = 1
	// orientationTransposed and the higher values swap the width and the height.
	orientationTransposed exifOrientation = 5
	maxOrientation        exifOrientation = 8
)

// readOrientation returns the orientation of a JPEG or PNG image, or
// orientationUpright if the tag is missing or invalid.
func readOrientation(media *llm.Media) exifOrientation {
	switch media.MIME {
	case "image/jpeg":
		return parseOrientation(findEXIFInJPEG(media.Data))
	case "image/png":
		return parseOrientation(findEXIFInPNG(media.Data))
	}
	return orientationUpright
}

// findEXIFInJPEG returns the TIFF data of the APP1 segment in data, or nil.
func findEXIFInJPEG(data []byte) []byte {
	const (
		markerAPP1        = 0xE1
		markerStartOfScan = 0xDA
	)
	// A segment is 0xFF, a marker, a 2-byte length that includes itself, and the payload.
	for offset := 2; offset+4 <= len(data) && data[offset] == 0xFF && data[offset+1] != markerStartOfScan; {
		end := offset + 2 + max(int(binary.BigEndian.Uint16(data[offset+2:])), 2)
		tiff, isEXIF := bytes.CutPrefix(data[offset+4:min(end, len(data))], []byte("Exif\x00\x00"))
		if data[offset+1] == markerAPP1 && isEXIF {
			return tiff
		}
		offset = end
	}
	return nil
}

// findEXIFInPNG returns the TIFF data of the eXIf chunk in data, or nil.
func findEXIFInPNG(data []byte) []byte {
	// A chunk is a 4-byte length, a 4-byte type, the payload and a 4-byte checksum.
	for offset := 8; offset+8 <= len(data); {
		payload := data[offset+8:]
		payload = payload[:min(binary.BigEndian.Uint32(data[offset:]), uint32(len(payload)))]
		if string(data[offset+4:offset+8]) == "eXIf" {
			return payload
		}
		offset += len(payload) + 12
	}
	return nil
}

// parseOrientation reads the Orientation tag from the first directory of tiff.
func parseOrientation(tiff []byte) exifOrientation {
	const (
		headerSize     = 8
		entrySize      = 12
		orientationTag = 0x0112
	)
	if len(tiff) < headerSize {
		return orientationUpright
	}
	var byteOrder binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		byteOrder = binary.LittleEndian
	}
	directory := tiff[min(byteOrder.Uint32(tiff[4:]), uint32(len(tiff)-2)):]
	entries := directory[2:]
	for i := range min(int(byteOrder.Uint16(directory)), len(entries)/entrySize) {
		entry := entries[i*entrySize:]
		value := exifOrientation(byteOrder.Uint16(entry[8:]))
		if byteOrder.Uint16(entry) == orientationTag && value >= orientationUpright && value <= maxOrientation {
			return value
		}
	}
	return orientationUpright
}

// applyOrientation returns source, whose origin must be (0, 0), as a viewer displays it.
func applyOrientation(source *image.RGBA, orientation exifOrientation) *image.RGBA {
	if orientation == orientationUpright {
		return source
	}
	size := source.Bounds().Size()
	isTransposed := orientation >= orientationTransposed
	if isTransposed {
		size = image.Pt(size.Y, size.X)
	}
	// After the transposition, each group of four values is: no flip, horizontal, both, vertical.
	flipIndex := (orientation - 1) % 4
	orientedImage := image.NewRGBA(image.Rectangle{Max: size})
	for y := range size.Y {
		for x := range size.X {
			sourcePoint := image.Pt(x, y)
			if flipIndex == 1 || flipIndex == 2 {
				sourcePoint.X = size.X - 1 - x
			}
			if flipIndex >= 2 {
				sourcePoint.Y = size.Y - 1 - y
			}
			if isTransposed {
				sourcePoint = image.Pt(sourcePoint.Y, sourcePoint.X)
			}
			orientedImage.SetRGBA(x, y, source.RGBAAt(sourcePoint.X, sourcePoint.Y))
		}
	}
	return orientedImage
}
