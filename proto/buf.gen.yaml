version: v2
plugins:
  - {local: protoc-gen-go, out: ., opt: paths=source_relative}
  - {local: protoc-gen-go-grpc, out: ., opt: paths=source_relative}
  - {local: protoc-gen-grpc-gateway, out: ., opt: [paths=source_relative, grpc_api_configuration=http.yaml], strategy: all}
  - local: protoc-gen-openapiv2
    out: musterv1
    opt: [grpc_api_configuration=http.yaml, openapi_configuration=openapi.yaml, allow_merge=true, merge_file_name=admin]
    types: [muster.v1.Admin]
    strategy: all
