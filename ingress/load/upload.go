package load

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/proto"
)

// upload reads the data of a stream's messages. It leaves them in gRPC's buffers, since to decode each would make garbage of the whole file.
type upload struct {
	stream  proto.Loads_LoadServer
	message ingress.RawRequest
	data    []byte
}

func (u *upload) Read(p []byte) (_ int, err error) {
	for len(u.data) == 0 {
		if u.message.Buffer != nil {
			u.message.Free()
			u.message.Buffer = nil
		}
		if err = u.stream.RecvMsg(&u.message); err == nil {
			u.data, err = dataOf(u.message.ReadOnlyData())
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(p, u.data)
	u.data = u.data[n:]
	return n, nil
}

// dataOf returns the data of an encoded LoadRequest.
func dataOf(message []byte) (data []byte, err error) {
	const dataField = 2
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, status.Errorf(codes.InvalidArgument, "a message of the load: %v", protowire.ParseError(size))
		}
		if number == dataField && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			data, _ = protowire.ConsumeBytes(message[tag:])
		}
		message = message[size:]
	}
	return data, nil
}
