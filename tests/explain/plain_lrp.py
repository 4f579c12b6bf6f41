"""GCN-GRU and algorithm 1 of the DGExplainer paper, transcribed with dense float64 matrices."""

import numpy as np
from scipy.special import expit, softmax


def normalised(adjacency):
    with_loops = adjacency + np.eye(len(adjacency))
    scale = np.diag(with_loops.sum(1) ** -0.5)
    return scale @ with_loops @ scale


class PlainLRP:
    def __init__(self, model, epsilon=1e-4):
        self.model, self.epsilon = model, epsilon
        p = {name: value.cpu().numpy() for name, value in model.state_dict().items()}
        self.w = [p[name].T for name in p if name.startswith("layers")]
        if model.one_hot:
            self.w.insert(0, p["one_hot.fixed"] + p["one_hot.learned"])
        self.w_i, self.w_h = (np.split(p[f"cell.on_{of}.weight"], 3) for of in "xh")
        self.b_i, self.b_h = (np.split(p[f"cell.on_{of}.bias"], 3) for of in "xh")
        self.head = [p[f"head.{k}.{of}"] for k in ("first", "second") for of in ("weight", "bias")]

    def stable(self, z):
        return z + np.where(z >= 0, self.epsilon, -self.epsilon)

    def rule(self, a, w, relevance, bias=0):
        """Equation 1, for the neurons w a + bias."""
        total = self.stable(w @ a + bias)
        return np.array([sum(w[:, j] * a[j] / total * relevance) for j in range(len(a))])

    def explain(self, adjacencies, features, ends):
        """The output, and the [T, N, D] relevance."""
        steps, h = [], np.zeros((len(features[0]), self.model.width))
        for adjacency, x in zip(adjacencies, features, strict=True):
            v, f = normalised(adjacency), [x]
            for w in self.w:
                z = v @ f[-1] @ w
                is_last = len(f) == len(self.w)
                f.append(softmax(z, axis=1) if self.model.softmax and is_last else z.clip(min=0))
            own = x @ self.w[0] if self.model.one_hot else x
            x_hat = np.hstack([f[-1], own]) if self.model.skip else f[-1]
            cells = [self.cell(x_hat[j], h[j]) for j in range(len(h))]
            steps.append((v, f, x_hat, h, cells))
            h = np.array([cell[-1] for cell in cells])
        output, on_h = self.through_head(h, ends)
        relevance = []
        for v, f, x_hat, previous, cells in reversed(steps):
            on_x = np.zeros_like(x_hat)
            for j in range(len(h)):
                on_x[j], on_h[j] = self.through_cell(x_hat[j], previous[j], cells[j], on_h[j])
            relevance.insert(0, self.through_gcn(v, f, on_x))
        return output, np.array(relevance)

    def cell(self, x, h):
        (w_ir, w_iz, w_in), (w_hr, w_hz, w_hn) = self.w_i, self.w_h
        (b_ir, b_iz, b_in), (b_hr, b_hz, b_hn) = self.b_i, self.b_h
        r = expit(w_ir @ x + b_ir + w_hr @ h + b_hr)
        z = expit(w_iz @ x + b_iz + w_hz @ h + b_hz)
        n = np.tanh(w_in @ x + b_in + r * (w_hn @ h + b_hn))
        return r, z, n, (1 - z) * h + z * n

    def through_cell(self, x, previous, cell, on_h):
        (r, z, n, h), w_in, w_hn = cell, self.w_i[2], self.w_h[2]
        on_n = z * n / self.stable(h) * on_h  # 7
        carried = (1 - z) * previous / self.stable(h) * on_h  # 8
        total = self.stable(w_in @ x + self.b_i[2] + r * (w_hn @ previous + self.b_h[2]))
        on_n1, on_n2 = (w_in @ x) / total * on_n, r * (w_hn @ previous) / total * on_n  # 12, 13
        through_n = self.rule(previous, r[:, None] * w_hn, on_n2)  # 15
        return self.rule(x, w_in, on_n1), carried + through_n  # 14, 16

    def through_head(self, h, ends):
        w1, b1, w2, b2 = self.head
        parts = [h[end] for end in ends]
        has_product = w1.shape[1] > len(ends) * h.shape[1]
        x = np.concatenate([*parts, parts[0] * parts[1]] if has_product else parts)
        hidden = (w1 @ x + b1).clip(min=0)
        output = w2 @ hidden + b2
        on_x = self.rule(x, w1, self.rule(hidden, w2, output, b2), b1).reshape(-1, h.shape[1])
        on_h = np.zeros_like(h)
        for end, relevance in zip(ends, on_x, strict=False):
            on_h[end] += relevance + has_product * on_x[-1] / 2
        return output[0], on_h

    def through_gcn(self, v, f, on_x):
        on_f, on_own = np.hsplit(on_x, [self.model.width])
        for w, below in zip(self.w[::-1], f[-2::-1], strict=True):
            on_p = np.array([self.rule(p, w.T, r) for p, r in zip(v @ below, on_f, strict=True)])
            on_f = np.array([self.rule(c, v, r) for c, r in zip(below.T, on_p.T, strict=True)]).T
        if self.model.skip and self.model.one_hot:
            on_own = [self.rule(x, self.w[0].T, r) for x, r in zip(f[0], on_own, strict=True)]
        return on_f + np.array(on_own) if self.model.skip else on_f
