"""Saves four chains of 1,000 draws, after 1,000 of warm-up: chains.py numpyro|jags MODEL DATA OUTPUT."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

CHAINS, DRAWS = 4, 1000
# BUGS has no flat prior, so the regression's is a very wide Normal.
BUGS = {
    "eight_schools": """model {
      mu ~ dnorm(0, 1 / 25); tau ~ dt(0, 1 / 25, 1) T(0,)
      for (j in 1:J) { z[j] ~ dnorm(0, 1); theta[j] <- mu + tau * z[j]
        y[j] ~ dnorm(theta[j], 1 / sigma[j]^2) } }""",
    "kidiq": """model {
      for (k in 1:3) { beta[k] ~ dnorm(0, 1e-10) }
      sigma ~ dt(0, 1 / 6.25, 1) T(0,)
      for (i in 1:N) {
        kid_score[i] ~ dnorm(beta[1] + beta[2] * mom_hs[i] + beta[3] * mom_iq[i], 1 / sigma^2) } }""",
}
MONITORED = {"eight_schools": ("theta", "mu", "tau"), "kidiq": ("beta", "sigma")}


def by_numpyro(name, data):
    import jax
    import numpyro
    from numpyro import distributions as d
    from numpyro import sample

    def eight_schools():
        mu, tau = sample("mu", d.Normal(0, 5)), sample("tau", d.HalfCauchy(5))
        theta = numpyro.deterministic("theta", mu + tau * sample("z", d.Normal(0, 1).expand([8])))
        sample("y", d.Normal(theta, data["sigma"]), obs=data["y"])

    def kidiq():
        beta = sample("beta", d.ImproperUniform(d.constraints.real, (), (3,)))
        mean = beta[0] + beta[1] * data["mom_hs"] + beta[2] * data["mom_iq"]
        sample("y", d.Normal(mean, sample("sigma", d.HalfCauchy(2.5))), obs=data["kid_score"])

    numpyro.set_host_device_count(CHAINS)
    kernel = numpyro.infer.NUTS({"eight_schools": eight_schools, "kidiq": kidiq}[name])
    sampler = numpyro.infer.MCMC(
        kernel, num_warmup=DRAWS, num_samples=DRAWS, num_chains=CHAINS, progress_bar=False
    )
    sampler.run(jax.random.PRNGKey(0))
    chains = sampler.get_samples(group_by_chain=True)
    return {each: np.asarray(chains[each]) for each in MONITORED[name]}


def by_jags(name, data):
    Path("model.bug").write_text(BUGS[name])
    written = {key: f"c({', '.join(map(str, value.ravel().tolist()))})" for key, value in data.items()}
    Path("data.R").write_text("".join(f'"{key}" <- {value}\n' for key, value in written.items()))
    commands = [
        "load glm",
        "model in model.bug",
        "data in data.R",
        f"compile, nchains({CHAINS})",
        "initialize",
    ]
    commands += [
        f"update {DRAWS}",
        *(f"monitor {each}" for each in MONITORED[name]),
        f"update {DRAWS}",
        "coda *",
    ]
    Path("script").write_text("\n".join([*commands, "exit\n"]))
    subprocess.run(["jags", "script"], check=True, capture_output=True)
    labels = np.array(
        [line.split()[0].partition("[")[0] for line in Path("CODAindex.txt").read_text().splitlines()]
    )
    chains = np.stack([np.loadtxt(f"CODAchain{n + 1}.txt")[:, 1].reshape(-1, DRAWS).T for n in range(CHAINS)])
    return {each: chains[..., labels == each] for each in MONITORED[name]}


if __name__ == "__main__":
    peer, name, path, output = sys.argv[1:]
    data = {key: np.array(value, float) for key, value in json.loads(Path(path).read_text()).items()}
    np.savez(output, **{"numpyro": by_numpyro, "jags": by_jags}[peer](name, data))
