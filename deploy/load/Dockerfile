# ghz alone, for the `load` profile of compose.yaml.
FROM golang:1.26.7-alpine AS build
RUN CGO_ENABLED=0 go install github.com/bojand/ghz/cmd/ghz@v0.121.0

FROM scratch
COPY --from=build /go/bin/ghz /usr/local/bin/ghz
ENV PATH=/usr/local/bin
USER 65534:65534
ENTRYPOINT ["ghz"]
