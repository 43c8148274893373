"""A paired comparison of two systems on the same users, in a form that can be pooled over days."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field


class Comparison(BaseModel):
    """A model against a reference, which is a baseline or the champion.

    The aliases are the stored keys, which `cobra status --json` also prints.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    user_count: int = Field(alias="users")
    reference_score: float = Field(alias="rival")
    mean_difference: float = Field(alias="gain")
    variance: float  # of `mean_difference`

    @classmethod
    def from_scores(cls, model_scores: Any, reference_scores: Any) -> Self:
        """Compare two systems.

        Args:
            model_scores: An array with the model's score for each user.
            reference_scores: The reference's scores for the same users.

        Returns:
            The comparison.
        """
        differences = model_scores - reference_scores
        user_count = len(differences)
        variance = differences.var(ddof=1) / user_count if user_count > 1 else 1
        return cls(
            user_count=user_count,
            reference_score=reference_scores.mean(),
            mean_difference=differences.mean(),
            variance=variance,
        )

    @classmethod
    def pool(cls, days: Sequence[Comparison]) -> Self:
        """Combine days as if all their users had come on one.

        Args:
            days: One comparison for each day.

        Returns:
            The comparison over all their users.
        """
        user_count = sum(day.user_count for day in days)
        return cls(
            user_count=user_count,
            reference_score=sum(day.reference_score * day.user_count for day in days) / user_count,
            mean_difference=sum(day.mean_difference * day.user_count for day in days) / user_count,
            variance=sum(day.variance * day.user_count**2 for day in days) / user_count**2,
        )

    @classmethod
    def chain(cls, steps: Sequence[Comparison]) -> Self:
        """Compare the last of a sequence of models with the first.

        Args:
            steps: Each model against its predecessor.

        Returns:
            The cumulative comparison.
        """
        pooled = cls.pool(steps)
        return cls(
            user_count=pooled.user_count,
            reference_score=pooled.reference_score,
            mean_difference=pooled.mean_difference * len(steps),
            variance=pooled.variance * len(steps) ** 2,
        )

    @property
    def model_score(self) -> float:
        """The model's mean score."""
        return self.reference_score + self.mean_difference

    def compute_interval(self) -> tuple[float, float]:
        """Return the 95% confidence interval of the mean difference."""
        # SciPy is slow to import, and most commands only read comparisons.
        from cobra_model.evaluation.metrics import compute_margin_of_error

        half_width = compute_margin_of_error(self.variance, self.user_count)
        return self.mean_difference - half_width, self.mean_difference + half_width

    def compute_relative_gain(self) -> tuple[float, float, float]:
        """Return the mean difference and its interval's bounds, over the reference's score."""
        scale = self.reference_score or 1
        low, high = self.compute_interval()
        return self.mean_difference / scale, low / scale, high / scale

    def is_worse(self, margin: float) -> bool:
        """Test whether the model is worse than the reference.

        Args:
            margin: The fraction of the reference's score that the model may lose.

        Returns:
            Whether the loss exceeds the margin and is statistically significant.
        """
        if self.mean_difference >= -margin * self.reference_score:
            return False
        _, high = self.compute_interval()
        return high < 0

    def __str__(self) -> str:
        gain, low, high = self.compute_relative_gain()
        return f"{gain:+.1%} (95% interval {low:+.1%} to {high:+.1%})"
