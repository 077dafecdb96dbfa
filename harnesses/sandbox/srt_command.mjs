// Prints the command line with which Anthropic's sandbox-runtime would confine a command. It starts nothing.
// The request on stdin has the package's folder, the platform, and the parameters of that platform's function.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { folder, platform, parameters } = JSON.parse(readFileSync(0, "utf8"));
const file = `${folder}/dist/sandbox/${platform.toLowerCase()}-sandbox-utils.js`;
try {
  const wrap = (await import(pathToFileURL(file)))[`wrapCommandWithSandbox${platform}`];
  process.stdout.write(await wrap(parameters));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
