# Three members, at zk://127.0.0.1:2181,127.0.0.1:2182,127.0.0.1:2183. From the root of the repository:
#
#   CGO_ENABLED=0 GOOS=linux go build -o deploy/conclave ./cmd/conclave
#   openssl rand -hex 32 > deploy/peer-secret
#   docker compose -f deploy/compose.yaml up --build

x-member: &member
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  secrets: [peer-secret]
  entrypoint:
    - conclave
    - serve
    - /etc/conclave/zoo.cfg
    - -Dserver.1=conclave1:2888:3888
    - -Dserver.2=conclave2:2888:3888
    - -Dserver.3=conclave3:2888:3888
    - -Dconclave.peerSecretPath=/run/secrets/peer-secret

services:
  conclave1:
    <<: *member
    command: [-Dconclave.myid=1]
    ports: ["127.0.0.1:${CONCLAVE_PORT_1-2181}:2181"]
    volumes: ["data1:/data"]
  conclave2:
    <<: *member
    command: [-Dconclave.myid=2]
    ports: ["127.0.0.1:${CONCLAVE_PORT_2-2182}:2181"]
    volumes: ["data2:/data"]
  conclave3:
    <<: *member
    command: [-Dconclave.myid=3]
    ports: ["127.0.0.1:${CONCLAVE_PORT_3-2183}:2181"]
    volumes: ["data3:/data"]

volumes:
  data1:
  data2:
  data3:

secrets:
  peer-secret:
    file: ./peer-secret
