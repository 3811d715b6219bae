package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

type objectList[T Object] struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// serveList answers in one page, as an API server does from its cache.
func (s *Store[T]) serveList(w http.ResponseWriter, namespace string) {
	objects, version := s.List()
	objects = slices.DeleteFunc(objects, func(object T) bool { return namespace != "" && object.GetNamespace() != namespace })
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_ = json.NewEncoder(w).Encode(objectList[T]{ // The child may have left.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: s.kind.Kind + "List"},
		Metadata: metav1.ListMeta{ResourceVersion: strconv.FormatInt(version, 10)},
		Items:    append([]T{}, objects...),
	})
}

// serveWatch returns when the child leaves, or after the time that it has asked for.
func (s *Store[T]) serveWatch(ctx context.Context, w http.ResponseWriter, options metav1.ListOptions) {
	if options.TimeoutSeconds != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(*options.TimeoutSeconds)*time.Second)
		defer cancel()
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	encoder := json.NewEncoder(w)
	events, version := s.beginWatch(options)
	for {
		changed := s.changed.Next()
		newer, now, known := s.since(version)
		if !known {
			newer = []watchEvent{{watch.Error, statusOf(apierrors.NewResourceExpired("too old resource version"))}}
		}
		for _, event := range append(events, newer...) {
			_ = encoder.Encode(event) // The flush fails too.
		}
		if err := http.NewResponseController(w).Flush(); err != nil || !known {
			return
		}
		events, version = nil, now
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// beginWatch returns the first events of a watch, and the version that it has after them.
func (s *Store[T]) beginWatch(options metav1.ListOptions) ([]watchEvent, int64) {
	isList := options.SendInitialEvents != nil && *options.SendInitialEvents
	if version, _ := strconv.ParseInt(options.ResourceVersion, 10, 64); version > 0 && !isList {
		return nil, version
	}
	objects, version := s.List()
	var events []watchEvent
	for _, object := range objects {
		events = append(events, watchEvent{watch.Added, object})
	}
	if isList {
		// A client that lists by watching waits for this bookmark.
		events = append(events, watchEvent{watch.Bookmark, &metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: s.kind.Kind},
			ObjectMeta: metav1.ObjectMeta{
				ResourceVersion: strconv.FormatInt(version, 10),
				Annotations:     map[string]string{metav1.InitialEventsAnnotationKey: "true"},
			},
		}})
	}
	return events, version
}
