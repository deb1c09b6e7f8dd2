// Command llama-server is a fake of llama.cpp's server. Its model file contains
// the string GGUF followed by an llmtest script.
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/errand/errand/llm/llmtest"
)

func main() {
	model := flag.String("model", "", "")
	host := flag.String("host", "", "")
	port := flag.String("port", "", "")
	flag.Int("ctx-size", 0, "")
	flag.Int("parallel", 0, "")
	flag.Bool("jinja", false, "")
	flag.Bool("no-webui", false, "")
	flag.Parse()

	weights, err := os.ReadFile(*model)
	if err != nil {
		log.Fatal(err)
	}
	steps, err := llmtest.Parse(strings.TrimPrefix(string(weights), "GGUF"))
	if err != nil {
		log.Fatal(err)
	}
	scripted := &llmtest.Server{Key: os.Getenv("LLAMA_API_KEY")}
	scripted.Add(steps...)
	http.Handle("/", scripted)
	http.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	log.Fatal(http.ListenAndServe(net.JoinHostPort(*host, *port), nil))
}
