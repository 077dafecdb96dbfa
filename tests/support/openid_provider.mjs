// Runs the npm package oidc-provider on loopback. Arguments: its folder of packages, the port and the redirect URI.
// Its own development pages log anyone in. The login name is their address, verified unless it starts with "new".
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [packages, port, redirectUri] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(createRequire(`${packages}/`).resolve("oidc-provider")));

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "looptower", client_secret: "a secret", redirect_uris: [redirectUri] }],
  claims: { openid: ["sub"], email: ["email", "email_verified"] },
  pkce: { required: () => true },
  findAccount: (context, login) => ({
    accountId: login,
    claims: () => ({ sub: login, email: login, email_verified: !login.startsWith("new") }),
  }),
});
provider.listen(Number(port), "127.0.0.1");
