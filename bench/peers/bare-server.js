import { readFileSync } from 'node:fs'
import http from 'node:http'
import https from 'node:https'

const { identity } = JSON.parse(process.argv[2])
let count = 0
function handle(request, response) {
  request.resume().on('end', () => {
    const body = `{"sequence":${++count}}`
    response.writeHead(202, ['content-type', 'application/json', 'content-length', body.length]).end(body)
  })
}
const pem = identity && readFileSync(identity)
const server = pem ? https.createServer({ key: pem, cert: pem }, handle) : http.createServer(handle)
process.on('message', () => process.send(count))
server.listen(0, '127.0.0.1', () => process.send(`${pem ? 'https' : 'http'}://127.0.0.1:${server.address().port}`))
