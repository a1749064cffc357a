"""A whole file of molecules as one GraphSet, with no need for its atoms and bonds to fit in memory."""

from dataclasses import replace
from pathlib import Path

from lightning_gnn.data.arrays import Spool
from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.molecules.featurizers import NO_MOLECULE
from lightning_gnn.data.readers.molecule_files import MoleculeFile
from lightning_gnn.data.readers.molecule_rows import Piece
from lightning_gnn.data.readers.molecule_survey import Survey
from lightning_gnn.data.reading import Reading
from lightning_gnn.targets import Target


def read_spooled(path: Path, reading: Reading, target: str | Target | None) -> GraphSet:
    """The codes are packed together, since a fingerprint depends on the order of the whole file's vocabularies."""
    file = MoleculeFile(path, reading, target)
    survey, atoms, bonds, pieces = Survey(file.table, file.reading, target), Spool(), Spool(), []
    for piece in file.pieces():
        survey.add(piece)
        atoms.append(piece.codes.atoms)
        bonds.append(piece.codes.bonds)
        pieces.append(replace(piece, codes=replace(piece.codes, atoms=NO_MOLECULE[0], bonds=NO_MOLECULE[1])))
    whole = Piece.join(pieces)
    return survey.pack(replace(whole, codes=replace(whole.codes, atoms=atoms.array(), bonds=bonds.array())), 0)
