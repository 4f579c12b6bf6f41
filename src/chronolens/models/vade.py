"""VaDE (Jiang et al. 2017, arXiv 1611.05148): an autoencoder with a Gaussian-mixture prior."""

import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from chronolens.models.layers import MLP


class VaDE(nn.Module):
    def __init__(self, width: int, num_clusters: int, latent: int = 10, hidden: int = 128) -> None:
        super().__init__()
        self.encoder = MLP(width, hidden, 2 * latent)
        self.decoder = MLP(latent, hidden, width)
        self.prior_logit = nn.Parameter(torch.zeros(num_clusters))
        self.prior_mean = nn.Parameter(torch.zeros(num_clusters, latent))
        self.prior_log_variance = nn.Parameter(torch.zeros(num_clusters, latent))

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log variance of q(z | x), which starts narrow."""
        mean, log_variance = self.encoder(x).chunk(2, dim=-1)
        return mean, log_variance - 4

    def log_joint(self, z: Tensor, variance: Tensor | float = 0.0) -> Tensor:
        """[B, k] log p(c) + log p(z | c), averaged over a Gaussian of `variance` around z."""
        spread = ((z[:, None] - self.prior_mean) ** 2 + variance) / self.prior_log_variance.exp()
        log_density = -0.5 * (math.log(2 * math.pi) + self.prior_log_variance + spread).sum(-1)
        return self.prior_logit.log_softmax(0) + log_density

    def elbo(self, x: Tensor, noise: Tensor) -> Tensor:
        """[B] the evidence lower bound, with a unit Gaussian decoder less its constant."""
        mean, log_variance = self.encode(x)
        z = mean + noise * (log_variance / 2).exp()
        reconstruction = -0.5 * ((self.decoder(z) - x) ** 2).sum(-1)
        log_gamma = self.log_joint(z).log_softmax(-1)  # q(c | x) = p(c | z)
        expected = self.log_joint(mean, log_variance.exp()[:, None])
        entropy = 0.5 * (math.log(2 * math.pi) + 1 + log_variance).sum(-1)
        return reconstruction + (log_gamma.exp() * (expected - log_gamma)).sum(-1) + entropy

    def fit_predict(self, x: Tensor, steps: int) -> Tensor:
        """Pretrains the autoencoder, starts the prior from a fitted mixture, maximises the bound,
        and returns each row's cluster."""
        x = (x - x.mean(0)) / x.std(0, correction=0).clamp(min=1e-6)
        self._descend(x, steps, lambda rows: (self.decoder(self.encode(rows)[0]) - rows) ** 2)
        self._start_prior(self.encode(x)[0].detach())
        latent = self.prior_mean.shape[1]
        self._descend(x, steps, lambda rows: -self.elbo(rows, torch.randn(len(rows), latent)))
        return self.log_joint(self.encode(x)[0]).argmax(-1)

    def _descend(self, x: Tensor, steps: int, loss: Callable[[Tensor], Tensor]) -> None:
        optimizer = torch.optim.Adam(self.parameters(), lr=2e-3, fused=True)
        for _ in range(steps):
            optimizer.zero_grad()
            loss(x[torch.randint(len(x), (256,))]).mean().backward()
            optimizer.step()

    @torch.no_grad()
    def _start_prior(self, z: Tensor) -> None:
        from sklearn.exceptions import ConvergenceWarning  # slow to import
        from sklearn.mixture import GaussianMixture

        num_clusters = len(self.prior_logit)
        mixture = GaussianMixture(
            num_clusters,
            covariance_type="diag",
            reg_covar=1e-3,
            random_state=int(torch.randint(2**31, ())),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # it is only a starting point
            mixture.fit(z.repeat(math.ceil(2 * num_clusters / len(z)), 1).double().numpy())
        self.prior_logit.copy_(torch.from_numpy(mixture.weights_).log())
        self.prior_mean.copy_(torch.from_numpy(mixture.means_))
        self.prior_log_variance.copy_(torch.from_numpy(mixture.covariances_).log())
